// Stands in for the runtime client's native add-on, which only makes the HTTP calls of Lambda's runtime API.
const Module = require('node:module');

const base = `http://${process.env.AWS_LAMBDA_RUNTIME_API}/2018-06-01/runtime/invocation`;
let posting;
const post = (outcome) => (id, body) => {
  posting = fetch(`${base}/${id}/${outcome}`, { method: 'POST', body });
};
const addOn = {
  done: post('response'),
  error: post('error'),
  async next() {
    await posting;
    const response = await fetch(`${base}/next`);
    return { bodyJson: await response.text(), headers: Object.fromEntries(response.headers) };
  },
};

const load = Module._load;
Module._load = (name, ...rest) => (name === './rapid-client.node' ? addOn : load(name, ...rest));

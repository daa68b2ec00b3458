// What esbuild is told beyond its options: how to read users' files, and what to leave out of a bundle.
import { readFile } from 'node:fs/promises';
import { isBuiltin } from 'node:module';
import { dirname, extname, join, sep } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Plugin } from 'esbuild';
import { decodeText } from '../../api/values/text.ts';
import { NO_PLUGINS } from '../../kube/auth/static-credentials.ts';

/** Reads a user's source files whatever their encoding. With `inPlace`, `import.meta` speaks of each file itself. */
export function userSources(inPlace: boolean): Plugin {
  const ours = ['lib', 'infra', 'functions'].map((folder) => join(import.meta.dirname, '../../..', folder, sep));
  return {
    name: 'user-sources',
    setup(builder): void {
      builder.onLoad({ filter: /\.([cm]?[jt]s|json)$/i }, async ({ path }) => {
        if (path.includes(`${sep}node_modules${sep}`) || ours.some((folder) => path.startsWith(folder))) return null;
        const loader = /json$/i.test(path) ? 'json' : /ts$/i.test(path) ? 'ts' : 'js';
        const own = { dirname: dirname(path), filename: path, url: pathToFileURL(path).href };
        const text = decodeText(await readFile(path));
        if (!inPlace || loader === 'json') return { loader, contents: text };
        const contents = text.replace(/\bimport\.meta\.(dirname|filename|url)\b/g, (_, name: keyof typeof own) =>
          JSON.stringify(own[name]),
        );
        return { loader, contents };
      });
    },
  };
}

/**
 * An ES import of one of Node's modules runs all its getters, so that `node:http` alone loads undici. Fetched like this,
 * a module is loaded only if it is used, and a getter only when it is read.
 */
export const LAZY_BUILT_INS: Plugin = {
  name: 'lazy-built-ins',
  setup(builder): void {
    builder.onResolve({ filter: /^(node:)?[a-z0-9_/]+$/ }, ({ path }) =>
      isBuiltin(path) ? { path: path.replace(/^(node:)?/, 'node:'), namespace: 'built-in', sideEffects: false } : null,
    );
    builder.onLoad({ filter: /./, namespace: 'built-in' }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule(${JSON.stringify(path)});`,
    }));
  },
};

function replacing(name: string, filter: RegExp, contents: string, only?: string): Plugin {
  return {
    name,
    setup: (builder) => builder.onLoad({ filter }, ({ path }) => (!only || path === only ? { contents } : null)),
  };
}

/** No function or forwarder has a credential plugin's program to run, so the code for that would be dead weight. */
export const WITHOUT_CLIENT_NODE: Plugin = replacing(
  'without-client-node',
  /plugins\.[jt]s$/,
  `export class PluginCredentials { of() { throw new Error(${JSON.stringify(`Its kubeconfig ${NO_PLUGINS}`)}); } }`,
  join(import.meta.dirname, `../../kube/auth/plugins${extname(import.meta.filename)}`),
);

/** The SDK can name the browser that it runs in. esbuild emits that lazy import though nothing reaches it. */
export const WITHOUT_BROWSER_DETECTION: Plugin = replacing(
  'without-browser-detection',
  /createUserAgentStringParsingProvider\.js$/,
  'export const createUserAgentStringParsingProvider = undefined;',
);

/** Lambda puts its role's keys in the environment. The rest of the SDK's chain (profiles, SSO, STS) is 100 KiB. */
export const LAMBDA_CREDENTIALS: Plugin = replacing(
  'lambda-credentials',
  /credential-provider-node.dist-es.defaultProvider\.js$/,
  `import { fromEnv } from '@aws-sdk/credential-provider-env';
   export const defaultProvider = fromEnv;
   export const credentialsWillNeedRefresh = () => false;
   export const credentialsTreatedAsExpired = () => false;`,
);

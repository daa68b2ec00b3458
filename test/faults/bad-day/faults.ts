// What goes wrong. Each is named after its crew, and counts in `day.hits` how often it has been felt.
import { isStatus } from '../../../lib/api/errors.ts';
import { ConfigMap } from '../../../lib/api/index.ts';
import { digest } from '../../../lib/api/key.ts';
import { until } from '../../../lib/local/until.ts';
import { refusalOf } from '../../../lib/testing/faults.ts';
import { disturb, KINDS, put, ROLES } from './groups.ts';

const refuse = (status, headers) => (day, call, response) => {
  day.hit(call.crew);
  response.writeHead(status, headers).end(JSON.stringify(refusalOf(status, undefined, call)));
};

/** These last all day, and meet one in three of the calls about their crew. */
const WEATHER = {
  throttled: refuse(429, { 'retry-after': '1' }),
  erring: refuse(500, {}),
  /** A real conflict, from a change that wakes nobody. */
  async contended(day, { verb, plural, name }) {
    const kind = verb === 'patch' && KINDS.find((each) => each.plural === plural);
    if (!kind) return undefined;
    const metadata = { generateName: `touched-${Date.now()}` };
    await day.kube.patch(kind, { namespace: day.namespace, name }, { metadata }).catch(() => {});
    return ({ statusCode }) => statusCode === 409 && day.hit('contended');
  },
  /** Cut before its first byte, an answer passes for a stale connection, and the client repeats the request. */
  unanswered(day, { verb }, response) {
    if (verb === 'get') return undefined;
    return () => (day.hit('unanswered') % 2 ? response.write('{', () => response.destroy()) : response.destroy());
  },
};

export function meddlerOf(day, seed) {
  const [counts, replaced] = [new Map(), new Set()];
  return (call, response) => {
    const [crew, role] = call.name?.split('-') ?? [];
    // A request is replaced once it has a Job, which its successor must not take for its own.
    const ripe = role === 'request' ? call.body.includes('startedAt') : ROLES[role] && role !== 'doomed';
    if (crew === 'reborn' && call.subresource === 'status' && ripe && !replaced.has(role)) {
      replaced.add(role);
      return replace(day, role);
    }
    // Without hashes, so that a seed picks the same calls in each run.
    const title = call.title.replace(/[\da-f]{10,}/, '');
    counts.set(title, (counts.get(title) ?? 0) + 1);
    const chosen = Number.parseInt(digest(`${seed} ${title} ${counts.get(title)}`).slice(0, 6), 16) % 3 === 0;
    return chosen ? WEATHER[crew]?.(day, { ...call, crew }, response) : undefined;
  };
}

/** Removes the object by force and makes it again, while a status write for the old one is on its way. */
async function replace(day, role) {
  const [kind] = ROLES[role];
  const ref = { namespace: day.namespace, name: `reborn-${role}` };
  await day.kube.patch(kind, ref, { metadata: { finalizers: null } });
  await day.kube.delete(kind, ref);
  await put(day, 'reborn', role, 'new');
  day.hit('reborn');
}

/** One after the other. */
export const EVENTS = {
  /** First, since a forwarder that starts wakes every object. */
  async killed(day) {
    await day.forwarder.stop('SIGKILL');
    await disturb(day, 'killed');
    await until('its watches to close', () => day.front.watches.size === 0);
    await day.startForwarder();
    day.hit('killed');
  },

  async reborn(day) {
    await disturb(day, 'reborn', 'lost');
    await until('all five to be replaced', () => day.hits.reborn === 5);
  },

  ...Object.fromEntries(
    Object.keys(WEATHER).map((crew) => [
      crew,
      async (day) => {
        await disturb(day, crew);
        await until(`the crew "${crew}" to be hit`, () => day.hits[crew]);
      },
    ]),
  ),

  /** Under the forwarder, and under the functions that are at work. */
  async unqueued(day) {
    day.stack.sqsServer.down = true;
    await disturb(day, 'unqueued');
    const refused = (role) => day.forwarderLog().includes(`Refused: unqueued-${role}\n`);
    await until("each of the crew's wakes to be refused", () => Object.keys(ROLES).every(refused));
    day.stack.sqsServer.down = false;
    day.hit('unqueued');
  },

  async restarted(day) {
    await disturb(day, 'restarted');
    await day.controlPlane.stopApiServer();
    await day.controlPlane.startApiServer();
    await day.watching();
    day.hit('restarted');
  },

  /** The watches end in good order, and the history from which they would resume is gone when they come back. */
  async compacted(day) {
    const { front, cluster, kube, namespace } = day;
    const { promise, resolve } = Promise.withResolvers();
    front.holdWatches = promise;
    for (const { response } of front.watches) response.end();
    const [{ metadata }] = await disturb(day, 'compacted');
    const query = { resourceVersion: metadata.resourceVersion, resourceVersionMatch: 'Exact', limit: '1' };
    await until('etcd to compact', async () => {
      await kube.apply(ConfigMap, { metadata: { namespace: 'default', name: 'tick' }, data: { at: `${Date.now()}` } });
      const path = `/api/v1/namespaces/${namespace}/configmaps`;
      return isStatus(await cluster.connection.json({ path, query }).catch((error) => error), 410);
    });
    const before = front.expiredWatches;
    resolve();
    await until('a watch to expire', () => front.expiredWatches > before);
    await day.watching();
    day.hit('compacted');
  },

  /** Last, since nothing else may end these watches. */
  async silenced(day) {
    for (const watch of day.front.watches) {
      watch.silent = true;
      day.hit('silenced');
    }
    await disturb(day, 'silenced');
  },
};

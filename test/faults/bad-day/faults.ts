// The faults. Each has the name of the group of objects that it affects, and counts in
// `system.hits` how often it has taken effect.
import { digest } from '../../../lib/api/key.ts';
import { until } from '../../../lib/local/until.ts';
import { refusalOf } from '../../../lib/testing/faults.ts';
import { applyObject, changeGroup, KINDS, ROLES } from './groups.ts';

const refuse = (status, headers) => (system, call, response) => {
  system.hit(call.group);
  response.writeHead(status, headers).end(JSON.stringify(refusalOf(status, undefined, call)));
};

/** Faults that hit one in three of the API calls about their group, until all faults end. */
const CALL_FAULTS = {
  throttled: refuse(429, { 'retry-after': '1' }),
  erring: refuse(500, {}),
  /** Causes a real conflict, by first making a change that triggers no reconcile. */
  async contended(system, { verb, plural, name }) {
    const kind = verb === 'patch' && KINDS.find((each) => each.plural === plural);
    if (!kind) return undefined;
    const metadata = { generateName: `touched-${Date.now()}` };
    await system.kube.patch(kind, { namespace: system.namespace, name }, { metadata }).catch(() => {});
    return ({ statusCode }) => statusCode === 409 && system.hit('contended');
  },
  /**
   * Lets a request take effect and drops the response, alternately after and before its first byte.
   * The client takes the latter for a stale connection, and repeats the request.
   */
  unanswered(system, { verb }, response) {
    if (verb === 'get') return undefined;
    return () => (system.hit('unanswered') % 2 ? response.write('{', () => response.destroy()) : response.destroy());
  },
};

/** Makes the proxy's `intercept`, which injects the call faults and recreates objects. */
export function createInterceptor(system, seed) {
  const [counts, replaced] = [new Map(), new Set()];
  return (call, response) => {
    const [group, role] = call.name?.split('-') ?? [];
    // An EnvironmentRequest is recreated only once it has a Job, which the new one must not adopt.
    const isDue = role === 'request' ? call.body.includes('startedAt') : ROLES[role] && role !== 'doomed';
    if (group === 'recreated' && call.subresource === 'status' && isDue && !replaced.has(role)) {
      replaced.add(role);
      return replace(system, role);
    }
    // Hashes in names differ between runs. They are removed so that a seed always picks the same
    // calls.
    const title = call.title.replace(/[\da-f]{10,}/, '');
    counts.set(title, (counts.get(title) ?? 0) + 1);
    const chosen = Number.parseInt(digest(`${seed} ${title} ${counts.get(title)}`).slice(0, 6), 16) % 3 === 0;
    return chosen ? CALL_FAULTS[group]?.(system, { ...call, group }, response) : undefined;
  };
}

/**
 * Force-deletes the object and creates it again, while a status write for the old one is in flight.
 */
async function replace(system, role) {
  const [kind] = ROLES[role];
  const ref = { namespace: system.namespace, name: `recreated-${role}` };
  await system.kube.patch(kind, ref, { metadata: { finalizers: null } });
  await system.kube.delete(kind, ref);
  await applyObject(system, 'recreated', role, 'new');
  system.hit('recreated');
}

/** The faults, which are injected in this order. Each changes its group's objects. */
export const FAULTS = {
  /** Kills the forwarder. This comes first, since a new forwarder has every object reconciled. */
  async killed(system) {
    await system.forwarder.stop('SIGKILL');
    await changeGroup(system, 'killed');
    await until('its watches to close', () => system.proxy.watches.size === 0);
    await system.startForwarder();
    system.hit('killed');
  },

  async recreated(system) {
    await changeGroup(system, 'recreated', 'lost');
    await until('all five to be replaced', () => system.hits.recreated === 5);
  },

  ...Object.fromEntries(
    Object.keys(CALL_FAULTS).map((group) => [
      group,
      async (system) => {
        await changeGroup(system, group);
        await until(`the group "${group}" to be hit`, () => system.hits[group]);
      },
    ]),
  ),

  /** Takes SQS down, for both the forwarder and the functions that are running. */
  async unqueued(system) {
    system.stack.sqsServer.down = true;
    await changeGroup(system, 'unqueued');
    const refused = (role) => system.forwarderLog().includes(`Refused: unqueued-${role}\n`);
    await until("each of the group's requests to be refused", () => Object.keys(ROLES).every(refused));
    system.stack.sqsServer.down = false;
    system.hit('unqueued');
  },

  async restarted(system) {
    await changeGroup(system, 'restarted');
    await system.controlPlane.stopApiServer();
    await system.controlPlane.startApiServer();
    await system.watching();
    system.hit('restarted');
  },

  /**
   * Ends the watches cleanly, and holds them until etcd has compacted the history that they need.
   */
  async compacted(system) {
    const { proxy } = system;
    const { promise, resolve } = Promise.withResolvers();
    proxy.holdWatches = promise;
    for (const { response } of proxy.watches) response.end();
    await changeGroup(system, 'compacted');
    await system.compact();
    const before = proxy.expiredWatches;
    resolve();
    await until('a watch to expire', () => proxy.expiredWatches > before);
    await system.watching();
    system.hit('compacted');
  },

  /** Makes the open watches go silent. This comes last, since another fault could end them. */
  async silenced(system) {
    for (const watch of system.proxy.watches) {
      watch.silent = true;
      system.hit('silenced');
    }
    await changeGroup(system, 'silenced');
  },
};

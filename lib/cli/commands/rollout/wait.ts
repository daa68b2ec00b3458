import { ApiError, ConfigError, isStatus, messageOf, UnreachableError } from '../../../api/errors.ts';
import { DNS_SUBDOMAIN, type Kind, type Live, type Ref, titleOf } from '../../../api/object.ts';
import type { RuntimeStatus } from '../../../api/runtime-status.ts';
import { bounded, oneLine } from '../../../api/values/text.ts';
import { connectToHub, type HubChoice, type HubConnection } from '../../../fleet/connection.ts';
import { verdictOn, type WaitVerdict } from '../../../fleet/rollout/verdict.ts';
import { sleepUnlessAborted } from '../../../kube/sleep.ts';
import { MetadataWatch } from '../../../kube/watch.ts';
import { UsageError } from '../../arguments.ts';

interface WaitOptions extends HubChoice {
  timeout?: number;
  untilApproval?: boolean;
}

type AwaitedObject = Live<{ status?: RuntimeStatus }>;

/** For a user who may read the object, and not watch it. */
const POLL_MS = 2000;
const POLL_WHILE_WATCHING_MS = 60_000;

export async function wait(target: string, options: WaitOptions): Promise<void> {
  const [word = '', name = '', ...rest] = target.split('/');
  if (rest.length > 0 || !DNS_SUBDOMAIN.test(word.toLowerCase()) || !DNS_SUBDOMAIN.test(name))
    throw new UsageError(
      `"${target}" is not KIND/NAME. Write it like resourcebinding/shop, and give the namespace with -n.`,
    );
  using hub = connectToHub(options);
  const kind = await findKind(hub, word);
  const ref = { name, namespace: kind.namespaced ? hub.namespace : undefined };
  const title = titleOf(kind.kind, ref);
  const signal = options.timeout ? AbortSignal.timeout(options.timeout) : new AbortController().signal;

  let last: WaitVerdict | undefined;
  for await (const object of follow(hub, kind, ref, signal)) {
    if (!object)
      throw new ConfigError(
        last ? `${title} has been deleted.` : `There is no ${title}. Check the name, -n and --context.`,
      );
    const verdict = verdictOn(object);
    const { state, reason, message } = verdict;
    if (state === 'failed') throw new ConfigError(`${title} has failed (${reason}). ${message}`);
    if (state === 'ready' || (state === 'awaitingApproval' && options.untilApproval)) {
      const outcome =
        state === 'ready' ? `is ready${reason === 'Suspended' ? ', but suspended' : ''}` : 'awaits approval';
      return console.log(bounded(`${title} ${outcome}. ${message}`.trim(), 4000));
    }
    if (progressLineOf(verdict) !== (last && progressLineOf(last)))
      console.error(`${new Date().toTimeString().slice(0, 8)} ${progressLineOf(verdict)}`);
    last = verdict;
  }
  throw new ConfigError(`${title} is not ready after ${(options.timeout ?? 0) / 1000} s. ${last?.message ?? ''}`);
}

function progressLineOf({ reason, message }: WaitVerdict): string {
  return oneLine(`${reason}: ${message.split('\n')[0]}`, 300);
}

/** Yields the object at once, and again after each change, until `signal` aborts. It outlasts an outage of the hub. */
async function* follow(
  { cluster, kube }: HubConnection,
  kind: Kind<unknown>,
  ref: Ref,
  signal: AbortSignal,
): AsyncGenerator<AwaitedObject | undefined> {
  const ended = new AbortController();
  let changed = new AbortController();
  const watch = new MetadataWatch(cluster, {
    kind,
    selector: { namespace: ref.namespace, fieldSelector: `metadata.name=${ref.name}` },
    summarize: () => true,
    observe: () => changed.abort(),
    onState: () => changed.abort(),
  });
  const watching = watch.run(ended.signal);
  try {
    for (let isFirst = true; !signal.aborted; isFirst = false) {
      changed = new AbortController();
      let pauseMs = POLL_MS;
      try {
        yield (await kube.get(kind, ref)) as AwaitedObject | undefined;
        if (watch.state.phase === 'watching') pauseMs = POLL_WHILE_WATCHING_MS;
      } catch (error) {
        const mayPass = error instanceof UnreachableError || (error instanceof ApiError && error.status >= 500);
        if (isFirst || !(mayPass || isStatus(error, 429))) throw error;
        console.error(oneLine(`outrigger: trying again: ${messageOf(error)}`));
      }
      await sleepUnlessAborted(pauseMs, AbortSignal.any([signal, changed.signal]));
    }
  } finally {
    ended.abort();
    await watching;
  }
}

/** A word without a group names one of Outrigger's own kinds. */
async function findKind({ cluster }: HubConnection, word: string): Promise<Kind<unknown>> {
  const [spelling = '', ...domain] = word.toLowerCase().split('.');
  const kinds = await cluster.listKinds(domain.join('.') || 'outrigger.dev');
  const found = kinds.find(({ kind, plural }) => [kind.toLowerCase(), plural].includes(spelling));
  if (found) return found;
  throw new UsageError(
    `"${cluster.name}" has no kind "${word}". Check --context. Write a kind of your own with its group, like site.example.com/blog.`,
  );
}

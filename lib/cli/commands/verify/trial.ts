import { randomBytes } from 'node:crypto';
import { findCondition } from '../../../api/conditions.ts';
import { isStatus, messageOf } from '../../../api/errors.ts';
import { ConfigMap, Namespace, Role, RoleBinding } from '../../../api/kinds.ts';
import type { Kube } from '../../../api/kube.ts';
import type { Kind, Live } from '../../../api/object.ts';
import type { RuntimeStatus } from '../../../api/runtime-status.ts';
import { sleepUnlessAborted } from '../../../kube/sleep.ts';
import { listDeadLetters, takeDeadLetters } from '../../../queue/dead-letters/dead-letters.ts';
import { startRedrive } from '../../../queue/dead-letters/redrive.ts';
import { type DeadLetterMessage, matchesFilter } from '../../../queue/dead-letters/summary.ts';
import { workQueues } from '../../../queue/names.ts';
import { Work } from '../../../reconcilers/work/resource.ts';
import type { OpenDeployment } from '../../deployment/deployment.ts';

type LiveWork = Live<{ status?: RuntimeStatus }>;
type WorkTest = (work: LiveWork) => boolean | Promise<boolean>;

const POLL_MS = 500;
const REDRIVE_POLL_MS = 2000;

/**
 * Polls until `observe` returns true. Anything else that it returns says what it saw, and goes into
 * the error when time is up.
 */
export async function waitUntil(
  observe: () => Promise<true | string>,
  { timeoutMs, signal, pollMs = POLL_MS }: { timeoutMs: number; signal: AbortSignal; pollMs?: number },
): Promise<void> {
  for (const giveUpAt = Date.now() + timeoutMs; ; await sleepUnlessAborted(pollMs, signal)) {
    signal.throwIfAborted();
    const seen = await observe().catch(messageOf);
    if (seen === true) return;
    if (Date.now() >= giveUpAt) throw new Error(`After ${timeoutMs / 1000} s: ${seen}`);
  }
}

/**
 * One Work with a random name, and what it needs. It is made to fail by a ConfigMap that is in its
 * way, which works whatever rights its service account has. Each method resolves to what it proved.
 */
export class Trial {
  readonly #deployment: OpenDeployment;
  readonly #kube: Kube;
  readonly #limits: { timeoutMs: number; signal: AbortSignal };
  readonly #key: { reconciler: string; cluster: string; namespace: string; name: string };
  readonly #ref: { namespace: string; name: string };
  readonly #obstacle: { namespace: string; name: string };
  readonly #queues: ReturnType<typeof workQueues> & { reconciler: string };

  constructor(
    deployment: OpenDeployment,
    cluster: string,
    kube: Kube,
    limits: { timeoutMs: number; signal: AbortSignal },
  ) {
    const name = `outrigger-verify-${randomBytes(4).toString('hex')}`;
    // If the config allows only some namespaces, the Work has to be in one of those.
    const namespace = deployment.settings.impersonation.namespaces?.[0] ?? name;
    this.#deployment = deployment;
    this.#kube = kube;
    this.#limits = limits;
    this.#ref = { namespace, name };
    this.#obstacle = { namespace, name: `${name}-second` };
    this.#key = { reconciler: 'work', cluster, ...this.#ref };
    this.#queues = { ...workQueues(deployment.settings.name, 'work'), reconciler: 'work' };
  }

  get title(): string {
    return `Work ${this.#ref.namespace}/${this.#ref.name} on ${this.#key.cluster}`;
  }

  async change(): Promise<string> {
    const metadata = this.#ref;
    const { namespace, name } = metadata;
    const serviceAccountName = this.#deployment.settings.impersonation.serviceAccounts?.[0] ?? name;
    if (namespace === name) await this.#kube.create(Namespace, { metadata: { name } });
    const verbs = ['get', 'create', 'patch', 'delete'];
    const rule = { apiGroups: [''], resources: ['configmaps'], resourceNames: [name, this.#obstacle.name], verbs };
    await this.#kube.create(Role, { metadata, rules: [rule] });
    await this.#kube.create(RoleBinding, {
      metadata,
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name },
      subjects: [{ kind: 'ServiceAccount', namespace, name: serviceAccountName }],
    });
    const spec = { serviceAccountName, applyStrategy: { whenToTakeOver: 'Never' }, manifests: [manifestOf(metadata)] };
    await this.#kube.create<object>(Work as Kind<object>, { metadata, spec } as { metadata: typeof metadata });
    await this.#waitForWork((work) => this.#hasApplied(work, metadata));
    return `${this.title} was noticed, and has made its ConfigMap.`;
  }

  async fail(): Promise<string> {
    await this.#kube.create(ConfigMap, { metadata: this.#obstacle });
    await this.#kube.patch(Work, this.#ref, { spec: { manifests: [this.#ref, this.#obstacle].map(manifestOf) } });
    const attempts = Math.min(2, this.#deployment.settings.maxAttempts);
    await this.#waitForWork(({ status }) => (status?.retry?.attempts ?? 0) >= attempts);
    return `A ConfigMap in its way made it fail, which its status shows${attempts > 1 ? ', and a timer retried it' : ''}.`;
  }

  /** Ten attempts would take a quarter of an hour, so the count in its status is moved on to the last. */
  async deadLetter(): Promise<string> {
    const attempts = this.#deployment.settings.maxAttempts - 1;
    await this.#waitForWork(async ({ metadata: { resourceVersion }, status }) => {
      if (status?.retry && status.retry.attempts < attempts)
        await this.#kube.patch(
          Work,
          this.#ref,
          { metadata: { resourceVersion }, status: { retry: { attempts } } },
          'status',
        );
      return findCondition(status?.conditions, 'Stalled')?.reason === 'DeadLettered';
    });
    const { deadLetters } = this.#queues;
    await waitUntil(async () => (await this.#isDeadLettered()) || `${deadLetters} does not have it.`, this.#limits);
    return `It ran out of attempts, and its dead letter is in ${deadLetters}.`;
  }

  async redrive(): Promise<string> {
    await this.#kube.delete(ConfigMap, this.#obstacle);
    // SQS goes by a count that lags, so the first move task may not start, or may move nothing. The
    // queue is read only once the Work has recovered, since reading hides the dead letter from the task.
    await waitUntil(
      async () => {
        const applied = await this.#observeWork((work) => this.#hasApplied(work, this.#obstacle));
        if (applied === true && !(await this.#isDeadLettered())) return true;
        const { previous } = await startRedrive(this.#deployment.sqs, this.#queues);
        if (previous?.failure) return `SQS's move task failed: ${previous.failure}`;
        return applied === true ? 'Its dead letter has not been moved.' : applied;
      },
      { ...this.#limits, pollMs: REDRIVE_POLL_MS },
    );
    return 'With the cause removed, SQS moved the dead letter back, and the Work became ready.';
  }

  /**
   * Removes all that the trial made, also after an interruption. It fails if the Work did not clean up
   * after itself, but removes the rest all the same.
   */
  async cleanUp(): Promise<string> {
    const { namespace, name } = this.#ref;
    const { timeoutMs, signal } = this.#limits;
    const kube = this.#kube;
    await kube.delete(Work, this.#ref);
    // Whoever has pressed Ctrl-C does not want to wait for functions that may be down.
    const limits = { timeoutMs: signal.aborted ? 5000 : timeoutMs, signal: new AbortController().signal };
    const isGone = async (): Promise<true | string> =>
      (await kube.get(Work, this.#ref)) || (await kube.get(ConfigMap, this.#ref))
        ? 'The deleted Work had not removed its ConfigMap and gone, so this command removed them.'
        : true;
    try {
      await waitUntil(isGone, limits);
    } finally {
      await kube.patch(Work, this.#ref, { metadata: { finalizers: null } }).catch((error: unknown) => {
        if (!isStatus(error, 404)) throw error;
      });
      for (const kind of [ConfigMap, RoleBinding, Role]) await kube.delete(kind, this.#ref);
      await kube.delete(ConfigMap, this.#obstacle);
      if (namespace === name) await kube.delete(Namespace, { name });
      await takeDeadLetters(this.#deployment.sqs, this.#queues, { wanted: this.#isOurs, redrive: false });
    }
    return 'The deleted Work removed its ConfigMaps, and all else that this command made is deleted.';
  }

  readonly #isOurs = (deadLetter: DeadLetterMessage): boolean => matchesFilter(deadLetter, this.#key);

  async #isDeadLettered(): Promise<boolean> {
    return (await listDeadLetters(this.#deployment.sqs, this.#queues)).deadLetters.some(this.#isOurs);
  }

  async #hasApplied({ status }: LiveWork, ref: { namespace: string; name: string }): Promise<boolean> {
    if (findCondition(status?.conditions, 'Ready')?.status !== 'True') return false;
    return (await this.#kube.get(ConfigMap, ref))?.data?.by === 'outrigger verify';
  }

  #waitForWork(holds: WorkTest): Promise<void> {
    return waitUntil(() => this.#observeWork(holds), this.#limits);
  }

  /** `holds` is asked only about a status of the latest spec. */
  async #observeWork(holds: WorkTest): Promise<true | string> {
    const work = (await this.#kube.get(Work, this.#ref)) as LiveWork | undefined;
    if (!work) return `${this.title} has gone.`;
    const ready = findCondition(work.status?.conditions, 'Ready');
    if (!ready || ready.observedGeneration !== work.metadata.generation)
      return `No function has reconciled ${this.title}.`;
    return (await holds(work)) || `${this.title} is ${ready.reason}: ${ready.message}`;
  }
}

function manifestOf(metadata: { namespace: string; name: string }): object {
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { by: 'outrigger verify' } };
}

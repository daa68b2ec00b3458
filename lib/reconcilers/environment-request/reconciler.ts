import {
  type Context,
  type Details,
  defineReconciler,
  failed,
  failedForGood,
  findCondition,
  Job,
  messageOf,
  Namespace,
  type Outcome,
  outcomeOfError,
  PermanentError,
  ready,
  waiting,
} from '../../api/index.ts';
import { deleteJob } from './jobs.ts';
import { giveUp, provide } from './provide.ts';
import { isOver, type Release, release, skipReleases } from './release.ts';
import { EnvironmentRequest, type RequestObject, type RequestStatus } from './resource.ts';
import { hasVerdict, joined, type Standing, timeAfter } from './verdict.ts';

type RequestContext = Context<RequestStatus>;
type RequestOutcome = Outcome<RequestStatus>;

/** What a condition's message has left beside the verdict. */
const RELEASE_MESSAGE_LENGTH = 500;

export default defineReconciler(EnvironmentRequest, {
  impersonates: true,
  // Laid over a newer status, an old reading could have a release run twice.
  sharesStatus: true,
  tracks: [Job],
  rules: [
    { apiGroups: ['outrigger.dev'], resources: ['environmentrequests'], verbs: ['delete'] },
    { apiGroups: [''], resources: ['namespaces'], verbs: ['get'] },
  ],

  async reconcile(original, context) {
    let request = original;
    const expiry = new Date(timeAfter(request, 'ttl'));
    try {
      if (context.now() >= expiry.getTime()) {
        await context.kube.delete(EnvironmentRequest, request.metadata, { uid: request.metadata.uid });
        return waiting(`Its ttl of ${request.spec.ttl} is over.`, { reason: phaseOf(request), checkEvery: '1s' });
      }
      if (!hasVerdict(request.status)) {
        const standing = await provide(request, context);
        if (!hasVerdict(standing)) return underWay(request, standing);
        if (standing.phase === 'Done') return done(standing, expiry);
        request = await saveVerdict(request, standing, context);
      }
      if (request.status?.phase === 'Done') return done(request.status, expiry);
      const released = findCondition(request.status?.conditions, 'Released');
      if (released?.status === 'True') {
        return failedForGood(request.status?.message, { reason: 'Failed', checkAt: expiry, expected: true });
      }
      const progress = (await isTerminating(request, context)) ? skipReleases : release;
      return releasing(request, await progress(request, context), expiry);
    } catch (error) {
      return troubled(request, error);
    }
  },

  async finalize(original, context) {
    let request = original;
    // Before anything is given back, so that a released environment never reads as ready.
    if (findCondition(request.status?.conditions, 'Ready')?.status === 'True') {
      return waiting(headlineOf(request), { reason: phaseOf(request), checkEvery: '1s' });
    }
    try {
      const terminating = await isTerminating(request, context);
      if (!hasVerdict(request.status)) {
        request = await saveVerdict(request, await giveUp(request, context, !terminating), context);
      }
      const progress = await (terminating ? skipReleases : release)(request, context);
      if (progress.stopping.length > 0 || !progress.releases.every(isOver)) return releasing(request, progress);
      for (const job of progress.jobs) await deleteJob(context.target(request.spec).asAccount, job);
      return ready();
    } catch (error) {
      return troubled(request, error);
    }
  },
});

function underWay(request: RequestObject, status: Standing): RequestOutcome {
  const names = status.providers.filter(({ conclusion }) => !conclusion).map(({ name }) => name);
  const checkAt = new Date(Math.min(timeAfter(request, 'timeout'), timeAfter(request, 'ttl')));
  const details = { reason: status.phase, status, checkAt, checkEvery: '1m', overdue: false };
  return waiting(`Waiting for ${names.join(', ')}.`, details);
}

function done({ phase, message, providers }: Partial<RequestStatus>, checkAt: Date): RequestOutcome {
  return ready({ phase, message, providers }, { reason: 'Done', message, checkAt });
}

async function saveVerdict(request: RequestObject, verdict: Standing, context: RequestContext): Promise<RequestObject> {
  await context.saveStatus(verdict);
  return { ...request, status: { ...request.status, ...verdict } };
}

function releasing(request: RequestObject, { releases, stopping }: Release, checkAt?: Date): RequestOutcome {
  const headline = headlineOf(request);
  const details = (status: boolean, reason: string, message: string): Details<RequestStatus> => ({
    reason: phaseOf(request),
    status: { releases },
    conditions: [{ type: 'Released', status, reason, message }],
  });
  // Still failing while the next attempt runs: waiting would clear the count, and no dead letter would ever come.
  const failing = releases.filter((entry) => !isOver(entry) && (entry.state === 'Failed' || entry.attempt > 1));
  if (failing.length > 0) {
    const message = `A release failed, and is tried again.\n${joined(failing, RELEASE_MESSAGE_LENGTH)}`;
    return failed(`${headline}\n${message}`, details(false, 'ReleaseFailed', message));
  }
  const open = new Set([...stopping, ...releases.filter((entry) => !isOver(entry)).map(({ name }) => name)]);
  if (open.size > 0) {
    const message = `${stopping.length > 0 ? 'Stopping and releasing' : 'Releasing'} ${[...open].join(', ')}.`;
    // A pod that has outlived its Job wakes nobody when it ends.
    const unfinished = { ...details(false, 'Releasing', message), checkAt, checkEvery: '30s', expected: true };
    return (phaseOf(request) === 'Failed' ? failedForGood : waiting)(headline, unfinished);
  }
  const skipped = releases.some(({ state }) => state === 'Skipped');
  const end = skipped ? details(false, 'Skipped', 'The namespace is terminating.') : details(true, 'Released', '');
  return failedForGood(headline, { ...end, checkAt, expected: true });
}

/** An error is never a verdict: the reason stays what it was, and the attempt is repeated. */
function troubled(request: RequestObject, error: unknown): RequestOutcome {
  const reason = phaseOf(request);
  if (hasVerdict(request.status)) {
    const message = messageOf(error);
    const conditions = [{ type: 'Released', status: false, reason: outcomeOfError(error).reason, message }];
    return { ...failed(error, { reason, conditions }), message: `${headlineOf(request)}\n${message}` };
  }
  if (!(error instanceof PermanentError)) return failed(error, { reason });
  // The deployment does not allow the account. No retry will come to notice the time-out or the ttl.
  return failedForGood(error, { reason, checkEvery: '1m' });
}

function phaseOf({ status }: RequestObject): RequestStatus['phase'] {
  return status?.phase ?? 'Pending';
}

function headlineOf({ status }: RequestObject): string {
  return status?.phase === 'Failed'
    ? (status.message ?? '')
    : 'The request is being deleted, and its environment released.';
}

/** Read as ourselves: the account's bindings are among the first things that such a namespace loses. */
async function isTerminating({ metadata }: RequestObject, { kube }: RequestContext): Promise<boolean> {
  const namespace = await kube.get(Namespace, { name: metadata.namespace });
  return !namespace || Boolean(namespace.metadata.deletionTimestamp);
}

// Widgets as somebody else's kind, reconciled by a controller. It writes no status, so this file puts
// one together from the ControllerFailure and from what the external service last saw. The invariants
// can then judge a controller exactly as they judge a resource's reconciler.
import { isDeepStrictEqual } from 'node:util';
import { mergeConditions } from '../../../lib/api/conditions.ts';
import { ApiError } from '../../../lib/api/errors.ts';
import { failureMetadataOf } from '../../../lib/core/failure-record.ts';
import { FailureStore } from '../../../lib/runtime/reconcile/failure-store.ts';
import { assertPromise, isPaused, THEIR_FINALIZER } from './invariants.ts';
import { ModelStore } from './store.ts';
import { keyFor, SELECTED, specIdOf, widgetReconciler } from './widget.ts';

const isSelected = ({ metadata }) => metadata.labels?.[SELECTED] === 'yes';
const hasOurFinalizer = ({ metadata }) => metadata.finalizers?.some((each) => each !== THEIR_FINALIZER);

export class ControlledWidgets {
  failures = new ModelStore();
  /** By name: the object that the controller last showed to the service, and the service's mode then. */
  lastCalls = new Map();

  constructor(simulation) {
    Object.assign(this, { simulation, controller: widgetReconciler(simulation.setup) });
  }

  /**
   * The objects that the controller has business with, each with a status. One that is no longer
   * selected looks as if it were being deleted.
   */
  get objects() {
    const concerned = [...this.simulation.store.objects].filter(
      ([, object]) => hasOurFinalizer(object) || (isSelected(object) && !object.metadata.deletionTimestamp),
    );
    return new Map(concerned.map(([name, object]) => [name, this.#withStatus(object)]));
  }

  /** Serves a request for ControllerFailures, and checks any write. */
  serveFailures(request, invocation) {
    const { method = 'GET', path, body } = request;
    const name = body?.metadata?.name ?? path.split('/controllerfailures/')[1];
    const before = this.failures.objects.get(name);
    const answer = this.#apply(request, name, before);
    if (method === 'GET') return answer;
    const { invariants } = this.simulation;
    invariants.writes++;
    if (method === 'DELETE') return answer;
    const { spec, status } = answer;
    assertPromise(
      'noWaste',
      !isDeepStrictEqual([spec, status], [before?.spec, before?.status]),
      'a write changed nothing',
    );
    const earlier = before?.spec.revision === spec.revision ? before.status.retry : undefined;
    if (status.retry && !isDeepStrictEqual(status.retry, earlier)) {
      invariants.onAttempt({ metadata: spec.subject, status }, earlier, invocation);
    }
    return answer;
  }

  /** A controller may write nothing to the object but its own finalizer. */
  onWrite(before, after) {
    this.simulation.invariants.writes++;
    const theirs = ({ metadata: { finalizers = [], resourceVersion, ...metadata }, ...rest }) => [
      metadata,
      rest,
      finalizers.includes(THEIR_FINALIZER),
    ];
    const isAllowed = this.simulation.setup.finalizes && isDeepStrictEqual(theirs(before), theirs(after));
    assertPromise('exclusive', isAllowed, `the controller wrote to ${after.metadata.name}`);
    assertPromise('noWaste', hasOurFinalizer(before) !== hasOurFinalizer(after), 'a write changed nothing');
  }

  #apply({ method = 'GET', path, body }, name, before) {
    if (method === 'POST') {
      if (before) throw new ApiError('It exists.', { status: 409, reason: 'AlreadyExists' });
      this.failures.create(body);
      return this.failures.update(name, (record) => Object.assign(record, { status: body.status }));
    }
    if (method === 'DELETE') return this.failures.delete(name, this.simulation.now) ?? {};
    // The kind has no status subresource, so one patch writes both parts.
    return this.failures.serve({ method, path, body }, { hasStatusSubresource: false });
  }

  #withStatus(object) {
    const { name, generation, deletionTimestamp } = object.metadata;
    const isLeaving = deletionTimestamp || !isSelected(object);
    const metadata = { ...object.metadata, deletionTimestamp: isLeaving ? 'yes' : undefined };
    const { object: shown, wanted, serviceMode } = this.lastCalls.get(name) ?? {};
    const told = shown && { of: specIdOf(shown), note: shown.metadata.annotations?.note };
    const record = this.failures.objects.get(failureMetadataOf(keyFor(name)).name);
    if (record) {
      const { status } = new FailureStore({}, this.controller, object, record);
      return { ...object, metadata, status: { ...status, ...told } };
    }
    const isCurrent = told?.of === specIdOf(object) && wanted === !isLeaving && !isPaused(object);
    if (!isCurrent || !['healthy', 'slow'].includes(serviceMode)) return { ...object, metadata, status: {} };
    const isReady = serviceMode === 'healthy';
    const updates = [
      { type: 'Ready', status: isReady, reason: 'Seen' },
      { type: 'Reconciling', status: !isReady, reason: 'Waiting' },
    ];
    const conditions = mergeConditions([], updates, generation, this.simulation.now);
    return { ...object, metadata, status: { ...told, observedGeneration: generation, conditions } };
  }
}

import {
  because,
  conditionOf,
  countOf,
  type Fields,
  failed,
  failedIfLasting,
  fieldsOf,
  type Health,
  type HealthInputs,
  itemsOf,
  progressing,
  ready,
  textOf,
} from './rule.ts';

/** The kubelet's reasons for a container that it cannot start: a bad image, a missing Secret, a bad command. */
export const CANNOT_START: RegExp = /^Err|Error$|^ImagePullBackOff$|^InvalidImageName$/;

/** A pod that restarts `Always` is a service, and ready while it serves. Any other is a task, and ready when done. */
export function podHealth(facts: HealthInputs): Health {
  const { spec, status } = facts;
  const containers = [...itemsOf(status.initContainerStatuses), ...itemsOf(status.containerStatuses)];
  if (status.phase === 'Succeeded') return ready('it has completed');
  if (status.phase === 'Failed') {
    const exit = containers.map((container) => exitOf(container, 'state')).find(Boolean);
    return failed(exit && !status.reason ? exit : because('it has failed', status));
  }

  const isService = spec.restartPolicy !== 'Never' && spec.restartPolicy !== 'OnFailure';
  if (isService && status.phase === 'Running' && conditionOf(facts, 'Ready', 'True')) return ready();
  const stuck = containers.map(obstacleOf).find(Boolean);
  if (stuck) return failed(stuck);
  const crash = containers.map(crashOf).find(Boolean);
  // A task that is restarted after a failure is doing what it was asked to.
  if (crash) return (isService ? failed : progressing)(crash);

  const unplaced = conditionOf(facts, 'PodScheduled', 'False');
  if (unplaced?.reason === 'Unschedulable') return failedIfLasting(facts, 'no node can take it', unplaced);
  if (unplaced) return progressing(because('it is not scheduled', unplaced));
  if (status.phase === 'Unknown') return progressing(because('its node does not report', status));
  if (status.phase !== 'Running') return progressing('it has not started');
  return progressing(isService ? because('it is not ready', conditionOf(facts, 'Ready')) : 'it has not completed');
}

function obstacleOf({ name, state }: Fields): string | undefined {
  const waiting = fieldsOf(fieldsOf(state).waiting);
  if (!CANNOT_START.test(textOf(waiting.reason))) return undefined;
  return because(`container ${textOf(name)} cannot start`, waiting);
}

/** A crash loop passes through waiting, running and terminated, and must get one verdict in all three. */
function crashOf(container: Fields): string | undefined {
  const state = fieldsOf(container.state);
  if (container.ready === true || countOf(fieldsOf(state.terminated).exitCode) === 0) return undefined;
  const exit = exitOf(container, 'state') ?? exitOf(container, 'lastState');
  if (fieldsOf(state.waiting).reason !== 'CrashLoopBackOff') return exit;
  return `${exit ?? `container ${textOf(container.name)} keeps exiting`}, and is in CrashLoopBackOff`;
}

/** The termination message is left out: it may be the end of the container's log, secrets and all. */
function exitOf(container: Fields, when: 'state' | 'lastState'): string | undefined {
  const { exitCode, reason } = fieldsOf(fieldsOf(container[when]).terminated);
  if (!countOf(exitCode)) return undefined;
  return because(`container ${textOf(container.name)} exited with ${textOf(exitCode)}`, { reason });
}

import {
  conditionOf,
  countOf,
  failedIfLasting,
  fieldsOf,
  Health,
  type HealthInputs,
  itemsOf,
  type RawFields,
  textOf,
  withCause,
} from './rule.ts';

/**
 * The kubelet's reasons for a container that it cannot start: a bad image, a missing Secret, a bad
 * command.
 */
export const CANNOT_START: RegExp = /^Err|Error$|^ImagePullBackOff$|^InvalidImageName$/;

/**
 * A pod with `restartPolicy: Always` is a service, and is ready while it serves. Any other pod is a
 * task, and is ready once it has completed.
 */
export function podHealth(inputs: HealthInputs): Health {
  const { spec, status } = inputs;
  const containers = [...itemsOf(status.initContainerStatuses), ...itemsOf(status.containerStatuses)];
  if (status.phase === 'Succeeded') return Health.ready('it has completed');
  if (status.phase === 'Failed') {
    const exit = containers.map((container) => exitOf(container, 'state')).find(Boolean);
    return Health.failed(exit && !status.reason ? exit : withCause('it has failed', status));
  }

  const isService = spec.restartPolicy !== 'Never' && spec.restartPolicy !== 'OnFailure';
  if (isService && status.phase === 'Running' && conditionOf(inputs, 'Ready', 'True')) return Health.ready();
  const stuck = containers.map(startFailureOf).find(Boolean);
  if (stuck) return Health.failed(stuck);
  const crash = containers.map(crashOf).find(Boolean);
  // A task with `restartPolicy: OnFailure` is meant to be retried, so a crash does not fail it.
  if (crash) return (isService ? Health.failed : Health.progressing)(crash);

  const unscheduled = conditionOf(inputs, 'PodScheduled', 'False');
  if (unscheduled?.reason === 'Unschedulable') return failedIfLasting(inputs, 'no node can take it', unscheduled);
  if (unscheduled) return Health.progressing(withCause('it is not scheduled', unscheduled));
  if (status.phase === 'Unknown') return Health.progressing(withCause('its node does not report', status));
  if (status.phase !== 'Running') return Health.progressing('it has not started');
  return Health.progressing(
    isService ? withCause('it is not ready', conditionOf(inputs, 'Ready')) : 'it has not completed',
  );
}

function startFailureOf({ name, state }: RawFields): string | undefined {
  const waiting = fieldsOf(fieldsOf(state).waiting);
  if (!CANNOT_START.test(textOf(waiting.reason))) return undefined;
  return withCause(`container ${textOf(name)} cannot start`, waiting);
}

/**
 * Describes a container that has crashed and is not ready again. A crash loop cycles through
 * waiting, running and terminated, and must get the same verdict in all three.
 */
function crashOf(container: RawFields): string | undefined {
  const state = fieldsOf(container.state);
  if (container.ready === true || countOf(fieldsOf(state.terminated).exitCode) === 0) return undefined;
  const exit = exitOf(container, 'state') ?? exitOf(container, 'lastState');
  if (fieldsOf(state.waiting).reason !== 'CrashLoopBackOff') return exit;
  return `${exit ?? `container ${textOf(container.name)} keeps exiting`}, and is in CrashLoopBackOff`;
}

/**
 * Describes a non-zero exit. The termination message is left out, because it may be the end of the
 * container's log, which can hold secrets.
 */
function exitOf(container: RawFields, when: 'state' | 'lastState'): string | undefined {
  const { exitCode, reason } = fieldsOf(fieldsOf(container[when]).terminated);
  if (!countOf(exitCode)) return undefined;
  return withCause(`container ${textOf(container.name)} exited with ${textOf(exitCode)}`, { reason });
}

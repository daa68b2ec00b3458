import { expect, it } from 'vitest';
import { podReportOf } from '../../lib/local/cluster/stand-ins/pod-status.ts';

const NOW = Date.parse('2030-01-01T00:00:00Z');
const podOf = (restartPolicy, image, args = [], annotations = {}) => ({
  metadata: { name: 'pod', annotations },
  spec: { restartPolicy, containers: [{ name: 'main', image, args }] },
});

it.each([
  ['Always', 'app:1', [], 'Running', { running: {} }],
  ['Always', 'app:missing', [], 'Pending', { waiting: { reason: 'ImagePullBackOff' } }],
  ['Always', 'app:crash', [], 'Running', { waiting: { reason: 'CrashLoopBackOff' } }],
  ['OnFailure', 'app:1', [], 'Succeeded', { terminated: { exitCode: 0 } }],
  ['OnFailure', 'app:crash', [], 'Running', { waiting: { reason: 'CrashLoopBackOff' } }],
  ['Never', 'app:1', [], 'Succeeded', { terminated: { message: expect.stringContaining('No container runs') } }],
  ['Never', 'app:crash', [], 'Failed', { terminated: { exitCode: 1 } }],
  ['Never', 'app:1', ['stand-in:exit=3', 'stand-in:message=a=b'], 'Failed', { terminated: { message: 'a=b' } }],
  ['Never', 'app:1', ['stand-in:after=never'], 'Running', { running: {} }],
  ['Never', 'app:1', ['stand-in:after=soon'], 'Pending', { waiting: { message: expect.stringContaining('"soon"') } }],
  ['Never', 'app:1', ['stand-in:exit=no'], 'Pending', { waiting: { message: expect.stringContaining('"no"') } }],
])('reports a pod with restartPolicy %s and %s %j as %s', (restartPolicy, image, args, phase, state) => {
  const { status } = podReportOf(podOf(restartPolicy, image, args), NOW);
  expect(status).toMatchObject({ phase, containerStatuses: [{ state }] });
  expect(status.conditions.find(({ type }) => type === 'Ready').status).toBe(state.running ? 'True' : 'False');
  expect(status.message).toContain('No container runs');
});

it('ends a pod when its time is up, counted from its start', () => {
  const pod = podOf('Never', 'app:1', ['stand-in:after=5s']);
  const { status, changesAt } = podReportOf(pod, NOW);
  expect([status.phase, changesAt]).toEqual(['Running', NOW + 5000]);
  expect(podReportOf({ ...pod, status }, changesAt)).toMatchObject({ status: { phase: 'Succeeded' } });
});

it("leaves a container that has exited as it is, while the pod's others run", () => {
  const pod = podOf('Never', 'app:1');
  pod.spec.containers.push({ name: 'mesh', image: 'mesh:1', args: ['stand-in:after=never'] });
  const { status } = podReportOf(pod, NOW);
  expect(podReportOf({ ...pod, status }, NOW + 5000).status).toEqual({ ...status, phase: 'Running' });
});

it('prefers a cue in an annotation to one in the arguments', () => {
  const pod = podOf('Never', 'app:1', ['stand-in:after=never'], { 'stand-in.outrigger.dev/after': '0s' });
  expect(podReportOf(pod, NOW).status.phase).toBe('Succeeded');
});

it('reads the tag of an image that also has a digest', () => {
  const { status } = podReportOf(podOf('Always', 'registry.example.com:5000/app:missing@sha256:0123'), NOW);
  expect(status.containerStatuses[0].state.waiting.reason).toBe('ImagePullBackOff');
});

it.each([
  ['Always', { image: 'init:1' }, 'Running', { terminated: { exitCode: 0 } }],
  ['Always', { image: 'init:1', restartPolicy: 'Always' }, 'Running', { running: {} }],
  ['Always', { image: 'init:missing' }, 'Pending', { waiting: { reason: 'ImagePullBackOff' } }],
  ['Always', { image: 'init:crash' }, 'Pending', { waiting: { reason: 'CrashLoopBackOff' } }],
  ['Never', { image: 'init:crash' }, 'Failed', { terminated: { exitCode: 1 } }],
])('reports a pod with restartPolicy %s and the init container %j as %s', (restartPolicy, init, phase, state) => {
  const pod = podOf(restartPolicy, 'app:1');
  const { status } = podReportOf({ ...pod, spec: { ...pod.spec, initContainers: [{ name: 'init', ...init }] } }, NOW);
  expect(status).toMatchObject({ phase, initContainerStatuses: [{ state }] });
  expect(status.containerStatuses[0].state.waiting?.reason).toBe(phase === 'Running' ? undefined : 'PodInitializing');
});

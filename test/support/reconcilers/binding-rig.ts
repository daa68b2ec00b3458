import { CloudWatchClient } from '@aws-sdk/client-cloudwatch';
import { expect, onTestFinished } from 'vitest';
import { Event } from '../../../lib/api/index.ts';
import { approveStage } from '../../../lib/fleet/rollout/approve.ts';
import { EmbeddedCloudWatch } from '../../../lib/local/aws/cloudwatch.ts';
import { Installation } from '../../../lib/local/cluster/installation.ts';
import reconciler from '../../../lib/reconcilers/resource-binding/reconciler.ts';
import { ResourceBinding } from '../../../lib/reconcilers/resource-binding/resource.ts';
import { Approval } from '../../../lib/reconcilers/resource-binding/stages/approval.ts';
import workReconciler from '../../../lib/reconcilers/work/reconciler.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { CloudWatchAlarms } from '../../../lib/runtime/gates/cloudwatch.ts';
import { answerAlarmQuestions } from '../../../lib/runtime/gates/questions.ts';
import { conditionOf, configMap, newNamespace } from '../objects.ts';
import { recordOf, startRuntime } from '../runtime.ts';
import { statusAt } from './works.ts';

export const versioned = (version) => ({ manifests: [configMap('app', { version })] });

/**
 * The binding's reconciler and the function that reads alarms, on a real API server, one pass at a time.
 * The test plays the Works' reconciler. Version 1 is installed on `canary`, `prod-1` and `prod-2`.
 */
export async function startBinding({ kube, cluster }, spec = {}, settings = {}) {
  const clusters = ['prod-1', 'prod-2', 'canary'].map((name) => ({
    name,
    labels: { tier: name.slice(0, 4) },
    variables: { zone: 'a' },
  }));
  const runtime = await startRuntime(reconciler, [cluster], {
    clusters,
    sweepEvery: 'off',
    rolloutAlarms: { prefixes: ['shop-'] },
    ...settings,
  });
  const { environment, sent, clock } = runtime;
  const cloudWatch = new EmbeddedCloudWatch();
  onTestFinished(() => cloudWatch[Symbol.dispose]());
  const endpoint = (await cloudWatch.listen()).AWS_ENDPOINT_URL_CLOUDWATCH;
  const alarms = new CloudWatchAlarms(new CloudWatchClient({ endpoint, region: 'local' }));
  const ref = { namespace: await newNamespace(kube), name: 'app' };
  const works = () => kube.list(Work, ref);
  const asked = new Set();

  const rig = {
    ...runtime,
    ref,
    cloudWatch,
    works,
    fresh: () => kube.get(ResourceBinding, ref),
    wait: (minutes) => (clock.aheadMs += minutes * 60_000),
    setAlarm: (name, state) => cloudWatch.set(name, state, environment.now()),
    async pass(...requests) {
      await runtime.deliver(...(requests.length > 0 ? requests : [runtime.requestAbout({ metadata: ref })]));
      return rig.fresh();
    },
    /** Has the last question read, and resolves to the answers that this sends. */
    async readAlarms() {
      const question = sent.findLast(({ queue }) => queue === 'test-gates');
      if (!question || asked.has(question)) return [];
      asked.add(question);
      const before = sent.length;
      await runtime.invoke((deadline) =>
        answerAlarmQuestions(environment, alarms, { Records: [recordOf(question)] }, deadline),
      );
      return sent.slice(before).filter(({ queue }) => queue.endsWith('.fifo'));
    },
    /** Gives the cluster's Work a state, as of now. */
    async report(name, state = 'ready') {
      const { metadata } = await kube.get(Work, { ...ref, name: `app.${name}` });
      const status = statusAt(metadata.generation, state);
      conditionOf({ status }, 'Ready').lastTransitionTime =
        `${new Date(environment.now()).toISOString().slice(0, 19)}Z`;
      await kube.patch(Work, metadata, [{ op: 'add', path: '/status', value: status }], 'status');
    },
    /** Reconciles until nothing more happens. Every version but `bad` becomes ready. */
    async settle() {
      for (let live = await rig.pass(); ; ) {
        const unreported = (await works()).filter(
          ({ metadata, status }) => status.observedGeneration !== metadata.generation,
        );
        for (const { spec } of unreported)
          await rig.report(spec.cluster, spec.manifests[0].data.version.startsWith('bad') ? 'timedOut' : 'ready');
        const answers = await rig.readAlarms();
        if (unreported.length + answers.length === 0) return live;
        live = await rig.pass(...answers);
      }
    },
    async edit(change) {
      await kube.patch(ResourceBinding, ref, { spec: change });
      return rig.settle();
    },
    /** The command waits for the reconciler, so that has to run meanwhile. */
    async approve(stage) {
      const { revision } = (await rig.fresh()).status;
      const approving = approveStage(kube, ref, { stage });
      await expect
        .poll(async () => (await kube.list(Approval, ref)).map(({ spec }) => spec.revision))
        .toContain(revision);
      const live = await rig.settle();
      await approving;
      return live;
    },
    /** The version on the canary, prod-1 and prod-2. */
    versions: async () => (await works()).map(({ spec }) => spec.manifests[0].data.version).join(),
    events: async () => (await kube.list(Event, ref)).map(({ reason }) => reason).sort(),
  };
  await kube.create(ResourceBinding, {
    metadata: ref,
    spec: { clusterSelector: {}, template: versioned('1'), ...spec },
  });
  await rig.settle();
  return rig;
}

export const reasonOf = (binding) => conditionOf(binding, 'Ready').reason;
export const phasesOf = ({ status }) => status.stages.map(({ phase }) => phase).join();
export const messageOf = (binding) => conditionOf(binding, 'Ready').message;

export const installBindings = ({ cluster }) =>
  new Installation(cluster, []).install([reconciler, workReconciler], undefined);

export const staged = (canary = {}, prod = {}, rollout = {}) => ({
  ...rollout,
  stages: [
    { name: 'canary', clusters: ['canary'], ...canary },
    { name: 'prod', clusterSelector: { matchLabels: { tier: 'prod' } }, ...prod },
  ],
});

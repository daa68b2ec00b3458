import { findCondition } from '../../api/conditions.ts';
import { ConfigMap, Deployment } from '../../api/kinds.ts';
import { counted } from '../../api/values/text.ts';
import { workQueues } from '../../queue/names.ts';
import { ResourceBinding } from '../../reconcilers/resource-binding/resource.ts';
import { Work } from '../../reconcilers/work/resource.ts';
import { ALARM, APP, bindingOf, deployerRbac, REPLICAS, stagedRollout } from './app.ts';
import type { DemoSession } from './session.ts';

/**
 * With three clusters, the second is the one that fails and the third the one that drifts. With the
 * user's own single cluster, that one does both.
 */
export async function tour(session: DemoSession): Promise<void> {
  const { stack, namespace } = session;
  const clusters = stack.members.map(({ name }) => name);
  const [hub = '', broken = hub, edited = hub] = clusters;
  const app = { namespace, name: APP };

  const place = (greeting: string, rollout?: object): Promise<string> => {
    session.save('binding.json', bindingOf(clusters, greeting, rollout));
    return session.kubectl(hub, 'apply -f binding.json');
  };
  const status = async () => {
    const binding = await session.kube(hub).get(ResourceBinding, app);
    return binding?.status?.observedGeneration === binding?.metadata.generation ? binding?.status : undefined;
  };
  const isReady = async (): Promise<boolean> => findCondition((await status())?.conditions, 'Ready')?.status === 'True';
  const inEach = async (holds: (cluster: string) => Promise<unknown>): Promise<boolean> =>
    (await Promise.all(clusters.map(holds))).every(Boolean);
  const greets = async (cluster: string, greeting: string): Promise<boolean> =>
    (await session.kube(cluster).get(ConfigMap, app))?.data?.greeting === greeting;
  const runs = async (cluster: string, replicas: number): Promise<boolean> =>
    (await session.kube(cluster).get(Deployment, app))?.status?.availableReplicas === replicas;
  const countDeadLetters = async (): Promise<number> =>
    (await stack.sqs.readState(workQueues(stack.settings.name, 'work').deadLetters)).visible;
  const showStatus = (): Promise<string> => session.run(`outrigger status -n ${namespace}`);

  session.step(`1. Place: one ResourceBinding rolls an app out to ${counted(clusters.length, 'cluster')}`);
  session.save('deployer.json', deployerRbac(namespace));
  for (const cluster of clusters) await session.kubectl(cluster, 'apply -f deployer.json');
  await place('hello');
  await session.check(
    `the binding is ready, and the app is available on ${clusters.join(', ')}`,
    async () => (await isReady()) && inEach((cluster) => runs(cluster, REPLICAS)),
  );

  session.step(`2. Drift: edit the app by hand on ${edited}, and see it at the hub`);
  await session.kubectl(edited, `scale deployment ${APP} --replicas=3`);
  await session.check(`the binding reports /spec/replicas on ${edited}, and the edit is left alone`, async () => {
    const [drift, ...others] = (await status())?.driftedPlacements ?? [];
    const reported = drift?.cluster === edited && drift.observedDrifts[0]?.path === '/spec/replicas';
    return reported && others.length === 0 && (await runs(edited, 3)) && isReady();
  });
  await showStatus();
  await session.run(`outrigger diff -n ${namespace} ${APP}`, 1);
  await session.kubectl(edited, `scale deployment ${APP} --replicas=${REPLICAS}`);
  await session.check(
    'the edit is undone, and its entry has gone',
    async () => (await status())?.totals?.drifted === 0 && isReady(),
  );

  session.step(`3. Break: take away the account's rights on ${broken}, and change the app`);
  await session.kubectl(broken, 'delete rolebinding deployer');
  await place('hello again');
  const later = clusters.slice(clusters.indexOf(broken));
  await session.check(
    `the rollout has halted at ${broken}, and nothing has changed on ${later.join(' or ')}`,
    async () =>
      findCondition((await status())?.conditions, 'Stalled') &&
      inEach((cluster) => greets(cluster, later.includes(cluster) ? 'hello' : 'hello again')),
  );

  session.step('4. Dead letter: it says why, and what to do');
  const listed = await session.run('outrigger dlq list');
  await session.check(
    `one dead letter is waiting, for the Work of ${broken}`,
    async () => listed.includes(`${APP}.${broken}`) && (await countDeadLetters()) === 1,
  );

  session.step('5. Redrive: give the rights back, and try the dead letter again');
  await session.kubectl(broken, 'apply -f deployer.json');
  await session.run('outrigger dlq redrive');
  await session.check(
    'the rollout has finished, and the dead letter has gone',
    async () =>
      (await isReady()) && (await countDeadLetters()) === 0 && inEach((cluster) => greets(cluster, 'hello again')),
  );
  await showStatus();

  const outrigger = (words: string, exitCode?: number): Promise<string> =>
    session.run(`outrigger ${words} -n ${namespace}`, exitCode);
  const onlyCanaryGreets = (greeting: string): Promise<boolean> =>
    inEach((cluster) => greets(cluster, cluster === hub ? greeting : 'hello again'));

  session.step(`6. Stages: a change soaks on ${hub}, an alarm fires, and it is rolled back`);
  await session.run(`outrigger alarm ${ALARM} ok`);
  await place('oops', stagedRollout(clusters, '10m'));
  await session.check(
    'the canary soaks, and no other cluster has the change',
    async () => (await status())?.stages?.[0]?.phase === 'Soaking' && onlyCanaryGreets('oops'),
  );
  await session.run(`outrigger alarm ${ALARM} firing`);
  await session.check(
    'the canary is back at the revision before',
    async () =>
      findCondition((await status())?.conditions, 'Stalled')?.reason === 'RolledBack' &&
      onlyCanaryGreets('hello again'),
  );
  await session.run(`outrigger alarm ${ALARM} ok`);

  session.step('7. Plan and approve: see the correction first, and let it through');
  session.save('binding.json', bindingOf(clusters, 'goodbye', stagedRollout(clusters, '3s')));
  const planned = await outrigger('plan -f binding.json', 1);
  await session.check(
    'the plan shows the change, and has made none',
    async () => planned.includes('+goodbye') && onlyCanaryGreets('hello again'),
  );
  await session.kubectl(hub, 'apply -f binding.json');
  if (clusters.length > 1) {
    await outrigger(`wait resourcebinding/${APP} --until-approval`);
    await session.check('the canary has soaked, and prod waits', () => onlyCanaryGreets('goodbye'));
    await outrigger(`approve ${APP} --stage prod --revision 4`);
  }
  await outrigger(`wait resourcebinding/${APP}`);
  await session.check('every cluster has the correction', () => inEach((cluster) => greets(cluster, 'goodbye')));
  await outrigger(`history ${APP}`);

  session.step('8. Delete: the binding takes the app with it');
  await session.kubectl(hub, `delete resourcebinding ${APP} --timeout=2m`);
  await session.check('no Work, Deployment or ConfigMap of it is left', () =>
    inEach(async (cluster) => {
      const kube = session.kube(cluster);
      const works = await kube.list(Work, { namespace });
      return works.length === 0 && !(await kube.get(Deployment, app)) && !(await kube.get(ConfigMap, app));
    }),
  );
}

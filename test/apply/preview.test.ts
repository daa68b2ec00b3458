import { expect, it } from 'vitest';
import { ConfigMap } from '../../lib/api/index.ts';
import { withoutWrites } from '../../lib/apply/preview/apply.ts';
import { sharedCluster } from '../support/cluster/cluster.ts';
import { newNamespace, unique } from '../support/objects.ts';

it('stores nothing during a preview, even if a call says that it is no dry run', async () => {
  const { kube } = sharedCluster();
  const metadata = { namespace: unique('team'), name: 'app' };
  await newNamespace(kube, metadata.namespace);
  const { asAccount } = withoutWrites({ target: { asAccount: kube } }).target;
  for (const options of [undefined, { dryRun: undefined }, { dryRun: false }])
    expect(await asAccount.apply(ConfigMap, { metadata }, options)).toMatchObject({ metadata });
  expect(await kube.get(ConfigMap, metadata)).toBeUndefined();
});

import { ConfigMap, defineReconciler, ready, waiting } from 'outrigger-k8s';
import { deleteAccount, putAccount } from './directory.ts';
import { Tenant } from './resource.ts';

export default defineReconciler(Tenant, {
  owns: [ConfigMap],

  async reconcile(tenant, { children, signal }) {
    // The account's id is the Tenant's uid, so repeating this call after a crash or a lost response
    // does not create a second account.
    const account = await putAccount(tenant.metadata.uid, tenant.spec, signal);
    if (account.state === 'pending') return waiting('The directory is setting the account up.', { checkEvery: '10s' });

    await children.apply(ConfigMap, { name: `${tenant.metadata.name}-login`, data: { url: account.loginUrl } });
    // An edit to the account in the directory triggers no reconcile, so a periodic check corrects
    // it.
    return ready({ loginUrl: account.loginUrl }, { checkEvery: '1h' });
  },

  // Kubernetes deletes the ConfigMap with its owner, but knows nothing of the account. A finalizer
  // keeps the Tenant until this has succeeded.
  async finalize(tenant, { signal }) {
    await deleteAccount(tenant.metadata.uid, signal);
  },
});

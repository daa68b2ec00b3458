// A Bundle holds compressed manifests once, for all the Works that deliver them. `outrigger bind`
// makes Bundles, and Works read them through `store.ts` and `format.ts`. This reconciler only
// collects them: it deletes a Bundle, with the Secrets of `secret-values.ts`, after an hour in which
// `referrers.ts` has found no use of it.
//
// Nothing here rests on uids or owner references, so a hub that is restored from a backup loses no
// content. Without its status, a Bundle's hour starts again.
import {
  type Context,
  CustomResourceDefinition,
  defineReconciler,
  failedForGood,
  type Instance,
  isStatus,
  messageOf,
  PermanentError,
  ready,
  Secret,
  timestamp,
  waiting,
} from '../../api/index.ts';
import { readOwnCrdRule } from '../owned-work/owned-work.ts';
import { unpackBundle } from './format.ts';
import { findReferrer, LIST_REFERRERS } from './referrers.ts';
import { ACCOUNT_ANNOTATION, Bundle, type BundleSpec, type BundleStatus } from './resource.ts';
import { BUNDLE_ANNOTATION, VALUES_TYPE, valuesNameOf } from './secret-values.ts';

type BundleObject = Instance<BundleSpec, BundleStatus>;

const KEEP_UNUSED_MS = 3_600_000;

export default defineReconciler(Bundle, {
  impersonates: true,
  rules: [
    LIST_REFERRERS,
    readOwnCrdRule(Bundle),
    { apiGroups: ['outrigger.dev'], resources: [Bundle.plural], verbs: ['delete'] },
  ],

  async reconcile(bundle, context) {
    const { metadata, status } = bundle;
    const { problem, secrets } = inspect(bundle);
    const referrer = await findReferrer(context.kube, metadata, status?.usedBy);
    if (referrer) {
      const used = { unusedSince: undefined, usedBy: referrer.usedBy, serviceAccountName: referrer.serviceAccountName };
      // The Works that need it raise the alarm.
      if (problem) return failedForGood(problem, { status: used, expected: true, checkEvery: '15m' });
      return ready(used, { reason: 'InUse', checkEvery: '15m' });
    }

    // A restored status may be older than the Bundle, and says nothing about what is still to be restored.
    const isTrusted = status?.unusedSince && status.unusedSince >= (metadata.creationTimestamp ?? '');
    const unusedSince = (isTrusted && status.unusedSince) || timestamp(context.now());
    const dueAt = Date.parse(unusedSince) + KEEP_UNUSED_MS;
    if (context.now() < dueAt) {
      const check = { checkEvery: '5m', checkAt: new Date(dueAt) };
      const unused = { unusedSince, usedBy: undefined };
      if (problem) return failedForGood(problem, { status: unused, expected: true, ...check });
      const message = `Nothing refers to it. It is deleted at ${timestamp(dueAt)}.`;
      return ready(unused, { reason: 'Unused', message, ...check });
    }
    // The Bundle is the only record of its Secrets, so it stays for as long as they do.
    const refusal = await deleteSecrets(bundle, secrets, context);
    if (refusal) return waiting(refusal, { reason: 'SecretsRemain', overdue: false, checkEvery: '1h' });
    await context.kube.delete(Bundle, metadata, { uid: metadata.uid });
    return ready(undefined, { reason: 'Collected' });
  },

  /**
   * A Bundle outlasts its users, since a Work that is deleted along with it still has to run its
   * delete hooks. A damaged one goes at once, to make way for a good one of the same name.
   */
  async finalize(bundle, context) {
    const { problem, secrets } = inspect(bundle);
    const crd = await context.kube.get(CustomResourceDefinition, { name: `${Bundle.plural}.outrigger.dev` });
    if (problem || crd?.metadata.deletionTimestamp) return ready();
    const referrer = await findReferrer(context.kube, bundle.metadata, bundle.status?.usedBy);
    if (referrer) {
      const status = { usedBy: referrer.usedBy, serviceAccountName: referrer.serviceAccountName };
      return waiting(`It stays while ${referrer.title} refers to it.`, { reason: 'InUse', status, checkEvery: '10s' });
    }
    const refusal = await deleteSecrets(bundle, secrets, context);
    if (refusal) context.event({ type: 'Warning', reason: 'SecretsRemain', message: refusal });
    return ready();
  },
});

function inspect({ metadata, spec }: BundleObject): { problem?: PermanentError; secrets: string[] } {
  try {
    return { secrets: unpackBundle(metadata.name, spec).flatMap((manifest) => valuesNameOf(manifest) ?? []) };
  } catch (error) {
    if (error instanceof PermanentError) return { problem: error, secrets: [] };
    throw error;
  }
}

/** Deletes the Secrets that were made for this Bundle. Resolves to an explanation if the account may not. */
async function deleteSecrets(
  { metadata, status }: BundleObject,
  names: readonly string[],
  context: Context,
): Promise<string | undefined> {
  const { namespace, annotations } = metadata;
  const serviceAccountName = status?.serviceAccountName ?? annotations?.[ACCOUNT_ANNOTATION] ?? 'default';
  try {
    for (const name of names) {
      const { asAccount } = context.target({ serviceAccountName });
      const secret = await asAccount.get(Secret, { namespace, name });
      if (secret?.type !== VALUES_TYPE || secret.metadata.annotations?.[BUNDLE_ANNOTATION] !== metadata.name) continue;
      await asAccount.delete(Secret, secret.metadata, { uid: secret.metadata.uid });
    }
    return undefined;
  } catch (error) {
    if (!isStatus(error, 403) && !(error instanceof PermanentError)) throw error;
    return `Its Secrets cannot be deleted: ${messageOf(error)}`;
  }
}

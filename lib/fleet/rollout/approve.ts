import { ConfigError, isStatus } from '../../api/errors.ts';
import type { Kind, Ref } from '../../api/object.ts';
import { hashOf } from '../../apply/index.ts';
import type { KubeClient } from '../../kube/client/client.ts';
import { childName } from '../../reconcilers/owned-work/owned-work.ts';
import { ResourceBinding } from '../../reconcilers/resource-binding/resource.ts';
import { revisionRefOf } from '../../reconcilers/resource-binding/revisions/history.ts';
import type { RevisionRecord } from '../../reconcilers/resource-binding/revisions/record.ts';
import { Revision } from '../../reconcilers/resource-binding/revisions/resource.ts';
import { Approval, approvalsOf, BINDING_ANNOTATION } from '../../reconcilers/resource-binding/stages/approval.ts';
import { type BindingHistory, catchUp, readCurrentHistory } from './binding.ts';

const SelfSubjectReview: Kind<{ status?: { userInfo?: { username?: string } } }> = {
  apiVersion: 'authentication.k8s.io/v1',
  kind: 'SelfSubjectReview',
  plural: 'selfsubjectreviews',
  namespaced: false,
};

export interface ApprovalChoice {
  stage: string;
  /** The revision that the approver has seen. @default whichever is current */
  revision?: number | undefined;
}

/** Records an approval of the current revision. Approving again changes nothing. */
export async function approveStage(
  kube: KubeClient,
  ref: Ref,
  choice: ApprovalChoice,
): Promise<{ revision: RevisionRecord; isNew: boolean }> {
  const history = await readCurrentHistory(kube, ref);
  const { binding, current } = history;
  const { stage } = choice;
  checkChoice(history, choice);
  const { namespace, name, uid } = binding.metadata;
  const earlier = approvalsOf(await kube.list(Approval, { namespace }), binding.metadata, current);
  if (earlier.some(({ spec }) => spec.stage === stage)) return { revision: current, isNew: false };

  const revisionName = revisionRefOf(ref, current.number).name;
  const [owner] = await kube.listMetadata(Revision, { namespace, fieldSelector: `metadata.name=${revisionName}` });
  const review = await kube.create(SelfSubjectReview, { metadata: { name: '' } }).catch(() => undefined);
  const metadata = {
    namespace,
    name: childName(name, `.${current.number}.${stage}.${hashOf(uid, current.hash).slice(0, 8)}`),
    annotations: { [BINDING_ANNOTATION]: name },
    // It is kept for as long as its revision is.
    ownerReferences: owner && [
      { apiVersion: Revision.apiVersion, kind: Revision.kind, name: owner.name, uid: owner.uid },
    ],
  };
  const approvedBy = review?.status?.userInfo?.username;
  const spec = { binding: name, bindingUID: uid, stage, revision: current.number, content: current.hash, approvedBy };
  await kube.create(Approval, { metadata, spec }).catch((error: unknown) => {
    if (isStatus(error, 403))
      throw new ConfigError(
        `${error.message}. Approving is a right of its own: ask for the ClusterRole outrigger-approve.`,
      );
    // Someone else has approved in the same moment.
    if (!isStatus(error, 409)) throw error;
  });
  // Otherwise a `wait --until-approval` that follows would stop at the gate that has just been opened.
  await catchUp(
    () => kube.get(ResourceBinding, ref),
    (live) => !live?.status?.stages?.some((each) => each.name === stage && each.phase === 'AwaitingApproval'),
  );
  return { revision: current, isNew: true };
}

function checkChoice(
  { binding, title, current }: BindingHistory & { current: RevisionRecord },
  { stage, revision = current.number }: ApprovalChoice,
): void {
  const manual = (binding.spec.rollout.stages ?? [])
    .filter(({ approval }) => approval === 'Manual')
    .map(({ name }) => name);
  if (!manual.includes(stage)) {
    const choices =
      manual.length > 0 ? `Choose one of: ${manual.join(', ')}.` : 'None of its stages has approval: Manual.';
    throw new ConfigError(`${title} has no stage "${stage}" that needs approval. ${choices}`);
  }
  if (revision !== current.number) {
    throw new ConfigError(
      `${title} is at revision ${current.number}, not ${revision}, so nothing was approved. Review that one, and approve it by its number.`,
    );
  }
  if (current.result === 'RolledBack')
    throw new ConfigError(
      `Revision ${revision} of ${title} was rolled back, and is not tried again. Apply a correction.`,
    );
}

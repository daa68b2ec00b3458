// What every part of the engine is given: where and for whom it works, and the Work's settings.
import type { KubeEvent, Target } from '../api/context.ts';
import { ConfigError, isStatus, UnreachableError } from '../api/errors.ts';
import { digest, type Key, keyText } from '../api/key.ts';
import { Namespace } from '../api/kinds.ts';
import type { DeleteOptions } from '../api/kube.ts';
import { fieldManagerOf } from '../api/reconciler.ts';
import type { HealthJudge } from '../health/judge.ts';

export type Propagation = NonNullable<DeleteOptions['propagationPolicy']>;

/**
 * Where objects are applied or deleted, and on whose behalf. It serves one reconcile of one Work.
 */
export interface ApplyContext {
  target: Target;
  /** The Work, which the objects' ownership annotation names. */
  owner: Key;
  /** The namespace of the objects whose manifests name none. */
  namespace: string;
  signal: AbortSignal;
  now(): number;
  /** How long until `signal` aborts. */
  remainingMs(): number;
  event(event: KubeEvent): void;
  judge: HealthJudge;
}

/** The settings in a Work's spec that say how its manifests are applied. */
export interface ApplyPolicy {
  applyStrategy: {
    type: 'Apply' | 'ReportDiff';
    comparisonOption: 'PartialComparison' | 'FullComparison';
    whenToApply: 'Always' | 'IfNotDrifted';
    whenToTakeOver: 'IfNoDiff' | 'Always' | 'Never';
  };
  ignore: readonly { kind: string; name?: string | undefined; namespace?: string | undefined; paths: string[] }[];
  propagationPolicy: Propagation;
  timeout: string;
  suspend: boolean;
}

/** Whether the Work only reports, and applies and prunes nothing. */
export function isReadOnly({ suspend, applyStrategy }: ApplyPolicy): boolean {
  return suspend || applyStrategy.type === 'ReportDiff';
}

/** The field manager under which we write. */
export function managerOf({ owner }: { owner: Key }): string {
  return fieldManagerOf({ name: owner.reconciler });
}

/**
 * The field manager under which a Work writes to a Namespace that another Work owns. All Works
 * share `managerOf`, so under that name each one's apply would remove the others' labels.
 */
export function sharedNamespaceManagerOf({ owner }: { owner: Key }): string {
  return `${managerOf({ owner })}-${digest(keyText(owner)).slice(0, 10)}`;
}

/**
 * The Namespace is read as the controller, because deleting it also deletes the account's
 * RoleBindings in it.
 */
export async function readNamespaceState(
  { target }: ApplyContext,
  name: string,
): Promise<'active' | 'terminating' | 'gone'> {
  const namespace = await target.asController.get(Namespace, { name });
  if (!namespace) return 'gone';
  return namespace.metadata.deletionTimestamp ? 'terminating' : 'active';
}

/**
 * One object's failure does not stop the others. This rethrows the errors that do end the pass: the
 * deadline has come, or the cluster as a whole is unreachable, misconfigured, rejects our
 * credentials or throttles us.
 */
export function throwIfPassMustEnd({ signal }: ApplyContext, error: unknown): void {
  signal.throwIfAborted();
  if (error instanceof UnreachableError || error instanceof ConfigError || isStatus(error, 401, 429)) throw error;
}

import type { KubeEvent, Target } from '../api/context.ts';
import { ApiError, ConfigError, isStatus, UnreachableError } from '../api/errors.ts';
import { digest, type Key, keyText } from '../api/key.ts';
import { Namespace } from '../api/kinds.ts';
import { fieldManagerOf } from '../api/reconciler.ts';
import type { HealthJudge } from '../health/judge.ts';
import type { Propagation } from './manifests/annotations.ts';

/** Where objects are applied or deleted, and on whose behalf. */
export interface ApplyContext {
  target: Target;
  /** Whose mark the objects carry. Its namespace is the default for theirs. */
  owner: Key;
  signal: AbortSignal;
  now(): number;
  /** How long until `signal` aborts. */
  remainingMs(): number;
  event(event: KubeEvent): void;
  judge: HealthJudge;
}

/** What a Work asks for beside its manifests. */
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

export function isReadOnly({ suspend, applyStrategy }: ApplyPolicy): boolean {
  return suspend || applyStrategy.type === 'ReportDiff';
}

/** The field manager under which we write. */
export function managerOf({ owner }: ApplyContext): string {
  return fieldManagerOf({ name: owner.reconciler });
}

/** All Works write under one manager. On a Namespace that another owns, each needs its own, or they undo each other. */
export function sharedNamespaceManagerOf(context: ApplyContext): string {
  return `${managerOf(context)}-${digest(keyText(context.owner)).slice(0, 10)}`;
}

/** Read as the controller, because deleting a namespace takes the account's bindings in it first. */
export async function readNamespaceState(
  { target }: ApplyContext,
  name: string,
): Promise<'active' | 'terminating' | 'gone'> {
  const namespace = await target.asController.get(Namespace, { name });
  return namespace ? (namespace.metadata.deletionTimestamp ? 'terminating' : 'active') : 'gone';
}

export function terminatingError(namespace: string): ApiError {
  const message =
    `namespace "${namespace}" is terminating, and nothing can be created in it until it has gone. ` +
    `See what holds it with: kubectl describe namespace ${namespace}`;
  return new ApiError(message, { status: 403, reason: 'NamespaceTerminating' });
}

/** One object's trouble does not stop the others. Trouble with the whole cluster, or the deadline, does. */
export function throwIfPassMustEnd({ signal }: ApplyContext, error: unknown): void {
  signal.throwIfAborted();
  if (error instanceof UnreachableError || error instanceof ConfigError || isStatus(error, 401, 429)) throw error;
}

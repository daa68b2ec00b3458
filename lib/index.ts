// The reconciler API. The built-in reconcilers use nothing else.
export {
  type Condition,
  type ConditionUpdate,
  conditionSchema,
  findCondition,
  mergeConditions,
  microTimestamp,
  timestamp,
} from './core/conditions.ts';
export type { Child, Children, Context, Fleet, FleetCluster, KubeEvent, Log, Target } from './core/context.ts';
export { crdOf } from './core/crd.ts';
export { DURATION, parseDuration } from './core/duration.ts';
export { ApiError, ConfigError, isStatus, messageOf, PermanentError, UnreachableError } from './core/errors.ts';
export { fromJson, toJson } from './core/json.ts';
export { digest, isOwnedBy, type Key, marked } from './core/key.ts';
export * from './core/kinds.ts';
export type { ApplyOptions, CallOptions, DeleteOptions, Kube, Selector, WriteOptions } from './core/kube.ts';
export {
  DNS_LABEL,
  DNS_SUBDOMAIN,
  type Draft,
  type Kind,
  type Live,
  type Metadata,
  type Ref,
  titleOf,
} from './core/object.ts';
export {
  type Check,
  type Details,
  failed,
  failedForGood,
  type Outcome,
  outcomeOfError,
  ready,
  waiting,
} from './core/outcome.ts';
export { defineReconciler, type Reconciler, type ReconcilerOptions, type Rule } from './core/reconciler.ts';
export {
  type Column,
  defineResource,
  durationSchema,
  type Instance,
  type Resource,
  type ResourceOptions,
  type Validation,
  validated,
} from './core/resource.ts';
export { bounded, compareText, counted, describeIssues, firstOf } from './core/text.ts';
export type { Watch } from './core/watch.ts';

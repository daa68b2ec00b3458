// The public API, which a reconciler's author imports as `outrigger-k8s`.
//
// `defineResource` describes a custom resource, from which its types, its CRD and its RBAC are
// derived. `defineReconciler` adds the function that reconciles it, and `defineController` does so
// for a kind that exists already. That function is given the object and a `Context`, reaches clusters
// through `Kube`, and returns an `Outcome`: `ready`, `waiting`, `failed` or `failedForGood`. The rest
// are the types of Kubernetes objects, schemas of pod and Job templates, and helpers for plain values.
//
// This folder does no I/O, and imports nothing from the other folders. Only what is exported here is
// public.
export type { AwsEvent, AwsEventRule } from './aws-events.ts';
export {
  type Condition,
  type ConditionUpdate,
  conditionSchema,
  findCondition,
  mergeConditions,
  microTimestamp,
  timestamp,
} from './conditions.ts';
export type {
  ChangedChild,
  Child,
  ChildChanges,
  ChildRef,
  Children,
  Context,
  Fleet,
  FleetCluster,
  KubeEvent,
  Log,
  Target,
} from './context.ts';
export {
  type Controller,
  type ControllerContext,
  type ControllerOptions,
  defineController,
  type Selection,
} from './controller.ts';
export { crdOf } from './crd.ts';
export { ApiError, ConfigError, isStatus, messageOf, PermanentError, UnreachableError } from './errors.ts';
export { digest, isOwnedBy, type Key, marked } from './key.ts';
export * from './kinds.ts';
export type { ApplyOptions, CallOptions, DeleteOptions, Kube, Selector, WriteOptions } from './kube.ts';
export {
  DNS_LABEL,
  DNS_SUBDOMAIN,
  type Draft,
  type Kind,
  type Live,
  type Metadata,
  type Ref,
  titleOf,
} from './object.ts';
export type { Rule } from './options.ts';
export {
  type Check,
  type Details,
  failed,
  failedForGood,
  type Outcome,
  outcomeOfError,
  ready,
  waiting,
} from './outcome.ts';
export { defineReconciler, type Reconciler, type ReconcilerOptions } from './reconciler.ts';
export {
  type Column,
  defineResource,
  durationSchema,
  type Instance,
  type Resource,
  type ResourceOptions,
  type Validation,
  validated,
} from './resource.ts';
export { type JobTemplate, jobTemplateSchema, type PodTemplate, podTemplateSchema } from './templates/templates.ts';
export { DURATION, parseDuration } from './values/duration.ts';
export { fromJson, toJson } from './values/json.ts';
export { type LabelSelector, type Labels, matchesLabels } from './values/labels.ts';
export { bounded, compareText, counted, describeIssues, firstOf } from './values/text.ts';
export type { Watch, WatchFor } from './watch.ts';

// Each fault has its own group of objects, with at least one for each reconciler, named
// `GROUP-ROLE`. No later fault changes them, so none can make up for a reconcile request that an
// earlier one lost.
import { Component } from '../../../lib/reconcilers/component/resource.ts';
import { EnvironmentRequest } from '../../../lib/reconcilers/environment-request/resource.ts';
import { Operation } from '../../../lib/reconcilers/operation/resource.ts';
import { ResourceBinding } from '../../../lib/reconcilers/resource-binding/resource.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { configMap } from '../../support/objects.ts';

const manifests = (name, value) => [configMap(name, { value })];

/**
 * For each role in a group: its kind, and a function that makes a spec with the given `value`. The
 * `doomed` Work is the one that gets deleted.
 */
export const ROLES = {
  work: [Work, (name, value) => ({ manifests: manifests(name, value) })],
  binding: [ResourceBinding, (name, value) => ({ clusters: ['hub'], template: { manifests: manifests(name, value) } })],
  component: [Component, (name, value) => ({ manifests: manifests(name, value) })],
  operation: [Operation, (name, value) => ({ target: name, steps: [{ name: value, kind: 'chore' }] })],
  request: [EnvironmentRequest, (_, value) => ({ providers: [{ name: 'device', image: `provider:${value}` }] })],
  doomed: [Work, (name, value) => ({ manifests: manifests(name, value) })],
};
export const KINDS = [Work, ResourceBinding, Component, Operation, EnvironmentRequest];
export const EDITED_ROLES = ['work', 'binding', 'component'];

export function applyObject({ kube, namespace }, group, role, value) {
  const [kind, specOf] = ROLES[role];
  const name = `${group}-${role}`;
  return kube.apply(kind, { metadata: { namespace, name }, spec: specOf(name, value) });
}

export function createGroup(system, group) {
  return Promise.all([...EDITED_ROLES, 'doomed'].map((role) => applyObject(system, group, role, 'old')));
}

/** Edits three of the group's objects, creates two and deletes one. */
export function changeGroup(system, group, value = 'new') {
  return Promise.all([
    ...[...EDITED_ROLES, 'operation', 'request'].map((role) => applyObject(system, group, role, value)),
    system.kube.delete(Work, { namespace: system.namespace, name: `${group}-doomed` }),
  ]);
}

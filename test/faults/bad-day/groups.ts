// The objects that one fault is let loose on, some of each reconciler. No later fault changes them, so that none can
// make up for a wake that an earlier one has lost.
import { Component } from '../../../lib/reconcilers/component/resource.ts';
import { EnvironmentRequest } from '../../../lib/reconcilers/environment-request/resource.ts';
import { Operation } from '../../../lib/reconcilers/operation/resource.ts';
import { ResourceBinding } from '../../../lib/reconcilers/resource-binding/resource.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { configMap } from '../../support/objects.ts';

const manifests = (name, value) => [configMap(name, { value })];

/** By the end of their names: the kind, and the spec that leads to `value`. */
export const ROLES = {
  work: [Work, (name, value) => ({ manifests: manifests(name, value) })],
  binding: [ResourceBinding, (name, value) => ({ clusters: ['hub'], template: { manifests: manifests(name, value) } })],
  component: [Component, (name, value) => ({ manifests: manifests(name, value) })],
  operation: [Operation, (name, value) => ({ target: name, steps: [{ name: value, kind: 'chore' }] })],
  request: [EnvironmentRequest, (_, value) => ({ providers: [{ name: 'device', image: `provider:${value}` }] })],
  doomed: [Work, (name, value) => ({ manifests: manifests(name, value) })],
};
export const KINDS = [Work, ResourceBinding, Component, Operation, EnvironmentRequest];
export const EDITED = ['work', 'binding', 'component'];

export function put({ kube, namespace }, crew, role, value) {
  const [kind, specOf] = ROLES[role];
  const name = `${crew}-${role}`;
  return kube.apply(kind, { metadata: { namespace, name }, spec: specOf(name, value) });
}

export function assemble(day, crew) {
  return Promise.all([...EDITED, 'doomed'].map((role) => put(day, crew, role, 'old')));
}

/** Three edits, two creations and a deletion. */
export function disturb(day, crew, value = 'new') {
  return Promise.all([
    ...[...EDITED, 'operation', 'request'].map((role) => put(day, crew, role, value)),
    day.kube.delete(Work, { namespace: day.namespace, name: `${crew}-doomed` }),
  ]);
}

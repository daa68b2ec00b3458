// A controller cannot keep its retries in the status of an object that belongs to others. It keeps
// them in a ControllerFailure, which exists only while that object is failing.
//
// The kind is cluster-scoped, so that no role in a tenant's namespace can write it. That rules out an
// owner reference. The runtime deletes the record itself, and the sweep finds any that it missed.
import * as z from 'zod';
import { type AnyReconciler, isController } from '../api/controller.ts';
import { digest, type Key, keyText, marked } from '../api/key.ts';
import type { Kind, Metadata } from '../api/object.ts';
import { defineResource, type Resource } from '../api/resource.ts';
import type { RuntimeStatus } from '../api/runtime-status.ts';
import { namePrefixOf } from './key.ts';

export interface FailureSpec {
  controller: string;
  subject: { apiVersion: string; kind: string; namespace?: string | undefined; name: string };
  revision: string;
}

export const ControllerFailure: Kind<{ spec: FailureSpec; status?: RuntimeStatus }> = {
  apiVersion: 'outrigger.dev/v1alpha1',
  kind: 'ControllerFailure',
  plural: 'controllerfailures',
  namespaced: false,
};

/** The record's ownership annotation holds the key, so a list of metadata finds what is failing. */
export function failureMetadataOf(key: Key): Metadata {
  const readable = [key.reconciler, key.namespace, namePrefixOf(key.name, 100)].filter(Boolean).join('.');
  return marked({ name: `${readable}.${digest(keyText(key)).slice(0, 10)}` }, key);
}

/** The resource whose CRD a reconciler needs: its own or, for a controller, ControllerFailure. */
export function resourceInstalledFor(reconciler: AnyReconciler): Resource {
  return isController(reconciler) ? failureResource() : reconciler.resource;
}

function failureResource(): Resource {
  return defineResource({
    ...ControllerFailure,
    scope: 'Cluster',
    description: 'Says why a controller is failing to reconcile one object. It is deleted when the failure is over.',
    spec: z.object({
      controller: z.string().describe('The name of the controller.'),
      subject: z
        .object({
          apiVersion: z.string().describe('Its group and version.'),
          kind: z.string().describe('Its kind.'),
          namespace: z.string().optional().describe('Its namespace, if it has one.'),
          name: z.string().describe('Its name.'),
        })
        .describe('The object that is failing.'),
      revision: z.string().describe('Changes when the object is edited or replaced, which starts its attempts afresh.'),
    }),
    columns: [
      { name: 'Controller', jsonPath: '.spec.controller', priority: 1 },
      { name: 'Kind', jsonPath: '.spec.subject.kind' },
      { name: 'Error', jsonPath: '.status.conditions[?(@.type=="Ready")].message' },
    ],
  });
}

// This folder reads the manifests that a user hands to a command or to the test kit. `files.ts` finds
// and reads the bytes. This file turns them into Kubernetes objects, each with its file and line for
// error messages, and `crds.ts` picks out the CRDs.
import { basename, dirname } from 'node:path';
import { ConfigError } from '../api/errors.ts';
import { API_VERSION } from '../api/object.ts';
import { isJsonObject } from '../api/values/json.ts';
import { itemsOfList } from '../apply/manifests/manifest.ts';
import { shellWord } from '../core/shell.ts';
import { type Located, readDocuments, type Warn } from '../kube/yaml/read.ts';
import type { InputFile } from './files.ts';

const KIND = /^[A-Za-z][A-Za-z0-9-]*$/;

export type FileObject = Record<string, unknown> & { apiVersion: string; kind: string };

/**
 * Yields each object, with lists replaced by their items. Input with no object is an error, because
 * that is what a pipe delivers when the command before it failed.
 */
export function* objectsIn(files: readonly InputFile[], warn: Warn): Generator<Located<FileObject>> {
  refuseUnrendered(files);
  let count = 0;
  for (const { name, content } of files) {
    for (const document of readDocuments(name, content, warn)) {
      if (isPullNotice(document.value)) continue;
      for (const object of flattenLists(document)) {
        count++;
        yield object;
      }
    }
  }
  if (count === 0) {
    const where = files.length === 1 ? files[0]?.name : 'the files';
    throw new ConfigError(`There is no object in ${where}. If a command wrote this input, check that it succeeded.`);
  }
}

/** Kustomize and Helm sources are not manifests, so the error says how to render them. */
function refuseUnrendered(files: readonly InputFile[]): void {
  for (const { name } of files) {
    const folder = shellWord(dirname(name));
    if (/^kustomization\.ya?ml$/.test(basename(name))) {
      throw new ConfigError(`${name} is for Kustomize. Pipe in the output of: kubectl kustomize ${folder}`);
    }
    if (basename(name) === 'Chart.yaml') {
      throw new ConfigError(`${name} belongs to a Helm chart. Pipe in the output of: helm template RELEASE ${folder}`);
    }
  }
}

function* flattenLists({ value, where }: Located): Generator<Located<FileObject>> {
  if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) {
      if (item !== null) yield* flattenLists({ value: item, where: `${where}, item ${index + 1}` });
    }
    return;
  }
  if (!isJsonObject(value)) {
    throw new ConfigError(`${where}: this is not a Kubernetes object. Remove it, or make it a comment with #.`);
  }
  const missing = ['apiVersion', 'kind'].filter((field) => typeof value[field] !== 'string' || !value[field]);
  if (missing.length > 0) {
    const advice = 'Add what is missing, or leave it out if it is not a Kubernetes object.';
    throw new ConfigError(`${where}: this has no ${missing.join(' and no ')}. ${advice}`);
  }

  const object = value as FileObject;
  // A malformed kind would match no health rule, and its object would then count as healthy.
  if (!KIND.test(object.kind) || !API_VERSION.test(object.apiVersion)) {
    throw new ConfigError(`${where}: its apiVersion must be like apps/v1, and its kind one word like Deployment.`);
  }
  if (object.kind === 'List' && object.items && !Array.isArray(object.items)) {
    throw new ConfigError(`${where}: items must be a list. Begin each with a dash.`);
  }
  const items = itemsOfList(object);
  if (items) yield* flattenLists({ value: items, where });
  else yield { value: object, where };
}

/** Helm may print this ahead of the manifests, when it has fetched the chart from a registry. */
function isPullNotice(value: unknown): boolean {
  return isJsonObject(value) && Object.keys(value).join() === 'Pulled,Digest';
}

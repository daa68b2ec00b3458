import { ConfigError, isStatus, messageOf } from '../../../api/errors.ts';
import { Secret } from '../../../api/kinds.ts';
import type { Kube } from '../../../api/kube.ts';
import { DNS_SUBDOMAIN, type Draft, type Kind, type Metadata } from '../../../api/object.ts';
import { counted } from '../../../api/values/text.ts';
import { connectToHub, type HubChoice } from '../../../fleet/connection.ts';
import { exitCodeOfPlan, type PlanGroup, type PlanSubject, planChange } from '../../../fleet/plan/plan.ts';
import type { FileObject } from '../../../input/objects.ts';
import type { Located } from '../../../kube/yaml/read.ts';
import { Bundle } from '../../../reconcilers/bundle/resource.ts';
import { VALUES_TYPE } from '../../../reconcilers/bundle/secret-values.ts';
import { ResourceBinding } from '../../../reconcilers/resource-binding/resource.ts';
import { Work } from '../../../reconcilers/work/resource.ts';
import { UsageError } from '../../arguments.ts';
import { type InputOptions, readInput, warn } from '../../input/objects.ts';
import { parseSpec } from '../../input/spec.ts';
import { interruption } from '../../interruption.ts';
import { planText } from '../../output/plan.ts';
import { ProgressLine } from '../../output/progress.ts';

type PlanOptions = HubChoice & InputOptions & { timeout: number; json?: boolean };

export async function plan(options: PlanOptions): Promise<void> {
  const groups = await planFiles(options).catch((error: unknown) => {
    // Exit code 1 means that there are changes, so every error has to exit with 2.
    throw new UsageError(messageOf(error));
  });
  console.log(options.json ? JSON.stringify(groups, null, 2) : planText(groups));
  process.exitCode = exitCodeOfPlan(groups);
}

async function planFiles(options: PlanOptions): Promise<PlanGroup[]> {
  const objects = [...(await readInput(options))];
  const { subject, namespace: written } = subjectIn(objects);
  if (written && options.namespace && written !== options.namespace)
    throw new ConfigError(
      `The ${subject.kind} is for the namespace "${written}", and -n says "${options.namespace}". Leave out -n.`,
    );
  using hub = connectToHub({ ...options, namespace: written ?? options.namespace });
  const { kube, namespace } = hub;
  const signal = interruption();
  await storeContent(kube, namespace, objects);
  const progress = new ProgressLine();
  try {
    return await planChange({ kube, namespace, signal, timeoutMs: options.timeout }, subject, (done, total) =>
      progress.show(`Asked ${done} of ${counted(total, 'cluster')}`),
    );
  } finally {
    progress.end();
  }
}

function is({ apiVersion, kind }: Kind<unknown>, object: FileObject): boolean {
  return object.apiVersion === apiVersion && object.kind === kind;
}

function subjectIn(objects: readonly Located<FileObject>[]): { subject: PlanSubject; namespace: string | undefined } {
  const [found, another] = objects.filter(({ value }) => is(ResourceBinding, value) || is(Work, value));
  if (!found)
    throw new ConfigError('There is no ResourceBinding or Work to plan. Make one from manifests with outrigger bind.');
  if (another) throw new ConfigError(`${another.where}: there is one at ${found.where} already. Plan one at a time.`);
  const { value, where } = found;
  const { name, namespace } = (value.metadata ?? {}) as Partial<Metadata>;
  if (typeof name !== 'string' || !DNS_SUBDOMAIN.test(name))
    throw new ConfigError(`${where}: it needs a metadata.name of lower-case letters, digits, dashes and dots.`);
  const subject: PlanSubject = is(Work, value)
    ? { name, kind: 'Work', spec: parseSpec(Work, value.spec ?? {}, where) }
    : { name, kind: 'ResourceBinding', spec: parseSpec(ResourceBinding, value.spec, where) };
  return { subject, namespace: namespace || undefined };
}

/**
 * The functions read content from the hub, so the Bundles must be there, with the Secrets that hold
 * their values. Nothing delivers them, and they are collected after an hour unless they are applied.
 * A Bundle goes first, since it is the only record by which its Secrets are collected.
 */
async function storeContent(kube: Kube, namespace: string, objects: readonly Located<FileObject>[]): Promise<void> {
  const values = objects.map(({ value }) => value);
  const content: [Kind<object>, FileObject[]][] = [
    [Bundle, values.filter((value) => is(Bundle, value))],
    [Secret, values.filter((value) => is(Secret, value) && value.type === VALUES_TYPE)],
  ];
  for (const [kind, members] of content) {
    for (const member of members as unknown as Draft[]) {
      await kube.create(kind, { ...member, metadata: { ...member.metadata, namespace } }).catch((error: unknown) => {
        // It may be there already. If it is not, the plan says what it lacks.
        if (isStatus(error, 403)) warn(error.message);
        else if (!isStatus(error, 409)) throw error;
      });
    }
  }
}

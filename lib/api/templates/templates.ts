// Schemas that embed Kubernetes' own templates in a resource. zod only checks that such a field is an
// object. `crdOf` gives it the schema in `definitions.json`, so the API server does the checking, and
// a function's bundle does not carry it.
import type { V1JobTemplateSpec, V1PodTemplateSpec } from '@kubernetes/client-node';
import * as z from 'zod';
import type { Wire } from '../wire-names.ts';

/** The JSON Schema keyword that holds the name of the definition to put in a field's place. */
export const EMBEDS = 'x-outrigger-embeds';

export type PodTemplate = Wire<V1PodTemplateSpec>;
export type JobTemplate = Wire<V1JobTemplateSpec>;

/**
 * A field that holds a pod template, like a Deployment's `template`. The API server refuses unknown
 * fields, wrong types and missing required fields in it. It checks the rest, such as whether a
 * mounted volume exists, only when an object is made from the template.
 * @example spec: z.object({ template: podTemplateSchema })
 */
export const podTemplateSchema: z.ZodType<PodTemplate> = /* @__PURE__ */ embedding('PodTemplateSpec');

/** As `podTemplateSchema`, for a template like a CronJob's `jobTemplate`. */
export const jobTemplateSchema: z.ZodType<JobTemplate> = /* @__PURE__ */ embedding('JobTemplateSpec');

function embedding<Template>(definition: string): z.ZodType<Template> {
  return z.looseObject({}).meta({ [EMBEDS]: definition }) as z.ZodType as z.ZodType<Template>;
}

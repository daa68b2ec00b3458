// The Bundle kind, and the limits of the content that Bundles hold.
import * as z from 'zod';
import { defineResource, type Live, validated } from '../../api/index.ts';

/** The limits of one Work's Bundles together, unpacked. */
export const CONTENT_BYTE_LIMIT = 50_000_000;
export const CONTENT_OBJECT_LIMIT = 5000;
/** The longest `spec.data`. It leaves room for metadata and status within etcd's 1.5 MiB. */
export const DATA_LIMIT = 1_500_000;

/** On a Bundle: the account that deletes its Secrets, if nothing has ever referred to it. */
export const ACCOUNT_ANNOTATION = 'outrigger.dev/service-account';

export const bundleNamesSchema = z
  .array(
    z
      .string()
      .max(71)
      .regex(/^sha256-[0-9a-f]{64}$/),
  )
  .max(200);

const spec = validated(
  z.object({
    size: z.int().min(2).max(CONTENT_BYTE_LIMIT).describe('The bytes that the data unpacks to.'),
    objects: z.int().min(0).max(CONTENT_OBJECT_LIMIT).describe('How many manifests it holds.'),
    data: z.string().max(DATA_LIMIT).describe('A JSON array of manifests, compressed with gzip, in base64.'),
  }),
  { rule: 'self == oldSelf', message: 'a Bundle cannot change. Make another with outrigger bind.' },
);

const status = z.object({
  unusedSince: z
    .string()
    .meta({ format: 'date-time' })
    .describe('Since when nothing has been seen to refer to it. It is deleted an hour later.'),
  usedBy: z
    .object({ kind: z.string().describe('Its kind.'), name: z.string().describe('Its name.') })
    .describe('One object that was seen to refer to it, which the next check reads first.'),
  serviceAccountName: z.string().describe('The account of what last referred to it, as which its Secrets are deleted.'),
});

export type BundleSpec = z.output<typeof spec>;
export type BundleStatus = z.output<typeof status>;
export type LiveBundle = Live<{ spec: BundleSpec }>;

export const Bundle = defineResource({
  apiVersion: 'outrigger.dev/v1alpha1',
  kind: 'Bundle',
  description: 'Compressed manifests that Works in its namespace share. Its name is the SHA-256 of its data.',
  spec,
  status,
  columns: [
    { name: 'Objects', jsonPath: '.spec.objects', type: 'integer' },
    { name: 'Size', jsonPath: '.spec.size', type: 'integer' },
  ],
});

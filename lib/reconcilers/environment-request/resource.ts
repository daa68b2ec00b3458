import * as z from 'zod';
import { DNS_LABEL, DNS_SUBDOMAIN, defineResource, durationSchema, type Instance, validated } from '../../api/index.ts';
import { outputsSchema } from '../operation/outputs.ts';
import { finalVerdict } from '../operation/resource.ts';

const MAX_PROVIDERS = 20;
export const DESCRIPTION_LENGTH = 1024;
export const MESSAGE_LENGTH = 1500;
export const CONCLUSIONS = ['Successful', 'Failed', 'Aborted', 'TimedOut', 'Inconclusive'] as const;

const time = z.string().max(40).meta({ format: 'date-time' });
const words = z.array(z.string()).max(256).optional();
const keyReference = z.object({
  name: z.string().describe("The name of the Secret or ConfigMap, in the request's namespace."),
  key: z.string().describe('The key to read.'),
  optional: z.boolean().optional().describe('Whether the object or the key may be missing.'),
});

const variable = z.object({
  name: z.string().min(1).describe("The variable's name."),
  value: z.string().optional().describe("The variable's value."),
  valueFrom: z
    .object({
      secretKeyRef: keyReference.optional().describe('A key of a Secret.'),
      configMapKeyRef: keyReference.optional().describe('A key of a ConfigMap.'),
      fieldRef: z
        .object({ fieldPath: z.string().describe('The path of the field, such as metadata.name.') })
        .optional()
        .describe('A field of the pod.'),
    })
    .optional()
    .describe('Where to read the value from, instead of giving it in value.'),
});

// These are copied into the Job as they are. The API server checks them there, by the schema of its own
// version of Kubernetes.
const copied = z.record(z.string(), z.unknown());
const copiedList = z.array(copied).max(64);
const texts = z.record(z.string(), z.string());

const pod = z.object({
  labels: texts.optional().describe("The pod's labels, besides Outrigger's own."),
  annotations: texts.optional().describe("The pod's annotations, besides Outrigger's own."),
  volumes: copiedList.optional().describe('The volumes that volumeMounts may name, as in a pod.'),
  securityContext: copied.optional().describe("The pod's security context."),
  imagePullSecrets: copiedList.optional().describe('The Secrets with which to pull the image, as in a pod.'),
  nodeSelector: texts.optional().describe('The labels that its node must have.'),
  tolerations: copiedList.optional().describe('The taints that it tolerates, as in a pod.'),
  affinity: copied.optional().describe('Its affinity to nodes and other pods, as in a pod.'),
  topologySpreadConstraints: copiedList.optional().describe('How it spreads across zones or nodes, as in a pod.'),
  priorityClassName: z.string().max(253).optional().describe('The name of its PriorityClass.'),
  runtimeClassName: z.string().max(253).optional().describe('The name of its RuntimeClass.'),
});

const provider = z.object({
  name: z.string().max(63).regex(DNS_LABEL).describe("The provider's name, which must be unique within the request."),
  after: z
    .array(z.string().max(63))
    .max(MAX_PROVIDERS)
    .optional()
    .describe('The providers that must succeed before this one starts. It gets their outputs, and is released first.'),
  image: z.string().min(1).max(1024).describe('The image of its Job, and of its release Job.'),
  imagePullPolicy: z.enum(['Always', 'IfNotPresent', 'Never']).optional().describe('When the image is pulled.'),
  command: words.describe("Replaces the image's entry point."),
  args: words.describe("Replaces the image's arguments."),
  env: z.array(variable).max(256).optional().describe('Environment variables for its Job and its release Job.'),
  envFrom: copiedList.optional().describe('Secrets and ConfigMaps whose keys become variables, as in a container.'),
  resources: copied.optional().describe("The container's requests and limits."),
  securityContext: copied.optional().describe("The container's security context."),
  volumeMounts: copiedList.optional().describe('Where to mount the volumes of pod.volumes, as in a container.'),
  pod: pod.optional().describe('Settings for the pod of its Job, and of its release Job.'),
  release: z
    .object({
      command: words.describe("The command of the release Job. The default is the provider's command."),
      args: words.describe("The arguments of the release Job. The provider's arguments are not passed on."),
    })
    .optional()
    .describe(
      'A Job that gives back what the provider took. It runs if the provider was started, whether or not it succeeded.',
    ),
});

const spec = z.object({
  serviceAccountName: z
    .string()
    .max(253)
    .regex(DNS_SUBDOMAIN)
    .default('default')
    .describe(
      "The service account, in the request's namespace, that creates, reads and deletes the Jobs, and runs their pods.",
    ),
  providers: validated(
    z.array(provider).min(1).max(MAX_PROVIDERS),
    {
      rule: 'self == oldSelf',
      message: 'cannot change, or what was started could not be released. Create a new request.',
    },
    { rule: 'self.all(a, self.exists_one(b, a.name == b.name))', message: 'must each have a name of their own' },
    {
      rule: 'self.all(a, !has(a.after) || a.after.all(name, name != a.name && self.exists(b, b.name == name)))',
      message: 'may name in after only other providers of this request',
    },
  ).describe('The providers of the environment. Each runs as one Job, as soon as those in its after have succeeded.'),
  timeout: durationSchema
    .default('10m')
    .describe("How long after the request's creation all providers must have succeeded."),
  ttl: durationSchema.default('24h').describe('How long after its creation the request is released and deleted.'),
});

const name = z.string().max(63).describe("The provider's name, as in spec.providers.");
const description = z
  .string()
  .max(DESCRIPTION_LENGTH)
  .optional()
  .describe("The description from the Job's termination message, or else what happened to the Job.");

const providerStatus = z.object({
  name,
  job: z.string().max(63).optional().describe('The name of its Job, which is written here before the Job is created.'),
  startedAt: time.optional().describe('When its Job was created.'),
  conclusion: z
    .enum(CONCLUSIONS)
    .optional()
    .describe('How the provider ended. Absent while it runs. Any value but Successful fails the request.'),
  description,
  outputs: outputsSchema.optional().describe('The outputs from its termination message.'),
});

const releaseStatus = z.object({
  name,
  job: z.string().max(63).describe('The Job of the latest attempt.'),
  attempt: z.int().describe('The number of the latest attempt, counted from 1.'),
  state: z
    .enum(['Pending', 'Running', 'Succeeded', 'Failed', 'Skipped'])
    .describe('The state of the latest attempt. A failed release is tried again.'),
  retryAt: time.optional().describe('The earliest time at which the next attempt starts.'),
  description,
});

const status = z.object({
  phase: z.enum(['Pending', 'Running', 'Done', 'Failed']).describe('Done and Failed are the verdict, and are final.'),
  message: z
    .string()
    .max(MESSAGE_LENGTH)
    .describe('The verdict in words, with a line for each provider that has failed.'),
  providers: z.array(providerStatus).max(MAX_PROVIDERS).describe("Each provider's result, in the order of the spec."),
  releases: z
    .array(releaseStatus)
    .max(MAX_PROVIDERS)
    .describe('An entry for each started provider that has a release.'),
  neverStarted: z
    .array(name)
    .max(MAX_PROVIDERS)
    .describe('The providers that are owed no release, because they were stopped before their container could start.'),
});

export type Provider = z.output<typeof provider>;
export type ProviderStatus = z.output<typeof providerStatus>;
export type ReleaseStatus = z.output<typeof releaseStatus>;
export type RequestStatus = z.output<typeof status>;
export type RequestObject = Instance<z.output<typeof spec>, RequestStatus>;

export const EnvironmentRequest = defineResource({
  apiVersion: 'outrigger.dev/v1alpha1',
  kind: 'EnvironmentRequest',
  description: 'An environment that is ready when the Jobs of all its providers have succeeded.',
  spec,
  status,
  columns: [
    { name: 'Released', jsonPath: '.status.conditions[?(@.type=="Released")].status' },
    { name: 'TTL', jsonPath: '.spec.ttl', priority: 1 },
  ],
  validations: [finalVerdict(['Done', 'Failed'], ['message', 'providers'])],
});

// Builds the Job of a provider, or of one attempt at its release. It is pure.
import { type Draft, type Key, marked } from '../../api/index.ts';
import { inputsFrom, inputVariablesOf } from '../operation/outputs.ts';
import { type JobBody, jobName } from './jobs.ts';
import { predecessorsOf } from './order.ts';
import { CONTAINER, PROVIDER_LABEL, REQUEST_LABEL, RESULT_FINALIZER } from './pods.ts';
import type { Provider, RequestObject } from './resource.ts';

/**
 * The deadline of a release Job. One that hangs, for example on an image that cannot be pulled, has
 * to fail before it can be tried again.
 */
const RELEASE_SECONDS = 1800;

/**
 * The Job has no owner reference. With one, the garbage collector could delete it before its result
 * is saved, and would not do so as the request's service account. The ownership label and annotation
 * make a change to the Job or its pod reconcile the request.
 */
export function jobManifestOf(
  request: RequestObject,
  key: Key,
  provider: Provider,
  releaseAttempt?: number,
): Draft<JobBody> {
  const { namespace, uid } = request.metadata;
  const { name, image, imagePullPolicy, resources, securityContext, envFrom, volumeMounts } = provider;
  const { labels: podLabels, annotations, ...podSpec } = provider.pod ?? {};
  const { command = provider.command, args } = (releaseAttempt && provider.release) || provider;
  const labels = { [REQUEST_LABEL]: uid, [PROVIDER_LABEL]: name };
  const env = [...ownVariablesOf(request, provider, Boolean(releaseAttempt)), ...(provider.env ?? [])];
  const container = { image, imagePullPolicy, command, args, env, envFrom, resources, securityContext, volumeMounts };
  const podMetadata = { name: '', labels: { ...podLabels, ...labels }, annotations, finalizers: [RESULT_FINALIZER] };
  // The fields that are copied from the spec are checked by the API server, when it is given the Job.
  return {
    metadata: marked({ namespace, name: jobName(request, name, releaseAttempt), labels }, key),
    spec: {
      // A failed pod is not retried, because a second pod might reserve a second device.
      backoffLimit: 0,
      activeDeadlineSeconds: releaseAttempt ? RELEASE_SECONDS : undefined,
      template: {
        metadata: marked(podMetadata, key),
        spec: {
          ...podSpec,
          restartPolicy: 'Never',
          serviceAccountName: request.spec.serviceAccountName,
          containers: [{ name: CONTAINER, ...container }],
        },
      },
    },
  } as Draft<JobBody>;
}

/**
 * The variables that Outrigger sets. They come before the provider's own, which can then refer to them
 * as `$(NAME)`. A release gets its provider's outputs too, to know what to give back.
 */
function ownVariablesOf(
  { metadata, spec, status }: RequestObject,
  provider: Provider,
  isRelease: boolean,
): { name: string; value: string }[] {
  const givers = predecessorsOf(spec.providers, provider.name);
  if (isRelease) givers.add(provider.name);
  const variables = {
    OUTRIGGER_REQUEST: metadata.name,
    OUTRIGGER_REQUEST_UID: metadata.uid,
    OUTRIGGER_PROVIDER: provider.name,
    ...inputVariablesOf(inputsFrom((status?.providers ?? []).filter(({ name }) => givers.has(name)))),
  };
  // The kubelet expands `$(NAME)` in a value, and reads `$$` as `$`. An output must arrive as it is.
  return Object.entries(variables).map(([name, value]) => ({ name, value: value.replaceAll('$', () => '$$') }));
}

// What makes an API server call the webhook.
import { Lease } from '../../api/kinds.ts';
import { type Draft, type Kind, resourceName, splitApiVersion } from '../../api/object.ts';
import { ADMISSION_PROBE, type Settings, SYSTEM_NAMESPACE } from '../../core/settings.ts';
import { VERSION } from '../../core/version.ts';
import { type EventSource, eventSourcesOf } from '../../events/rules.ts';
import { isAdmitted, PROBE_ANNOTATIONS } from '../../events/webhook/admission.ts';
import { routeOf } from '../../events/webhook/sender.ts';
import { manifest } from './objects.ts';

export const ValidatingWebhookConfiguration: Kind<{ webhooks: object[] }> = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingWebhookConfiguration',
  plural: 'validatingwebhookconfigurations',
  namespaced: false,
};

export interface AdmissionTarget {
  url: string;
  token: string;
  /** PEM, where no public authority signed the URL's certificate. */
  certificate?: string | undefined;
}

const PROBE_LABEL = 'outrigger.dev/probe';
/** The most that a write is held up. The function runs on after it, so a cold start still queues its wake. */
const TIMEOUT_SECONDS = 2;

type Watched = Pick<Settings, 'reconcilers' | 'hub'>;

function sourcesIn({ reconcilers, hub }: Watched): EventSource[] {
  // Which kinds are followed does not depend on the cluster.
  return eventSourcesOf(reconcilers, { cluster: hub, hub });
}

function namesOf(sources: readonly EventSource[]): string[] {
  return [...new Set(sources.map(({ kind }) => resourceName(kind)))];
}

/** The resources of which a forwarder would see more than admission does. */
export function unseenByAdmission(settings: Watched): string[] {
  return namesOf(sourcesIn(settings).filter((source) => !isAdmitted(source)));
}

export function webhookConfiguration(name: string, settings: Watched, target: AdmissionTarget): Draft {
  const webhook = (title: string, rules: object[], label: string | undefined): object => ({
    name: `${title}.outrigger.dev`,
    admissionReviewVersions: ['v1'],
    clientConfig: {
      url: routeOf(target.url, `admission/${target.token}`),
      ...(target.certificate && { caBundle: Buffer.from(target.certificate).toString('base64') }),
    },
    failurePolicy: 'Ignore',
    sideEffects: 'NoneOnDryRun',
    timeoutSeconds: TIMEOUT_SECONDS,
    matchConditions: [{ name: 'not-a-dry-run', expression: '!has(request.dryRun) || !request.dryRun' }],
    ...(label && { objectSelector: { matchExpressions: [{ key: label, operator: 'Exists' }] } }),
    rules,
  });
  const byLabel = Map.groupBy(sourcesIn(settings).filter(isAdmitted), ({ labelSelector }) => labelSelector);
  const webhooks = [...byLabel].map(([label, sources], index) => {
    // An object's own status wakes nobody, so the API server need not wait for us. A child's status wakes its owner.
    const rules = sources.map(({ kind, cause }) => ruleFor(kind, cause === 'child'));
    return webhook(label ? `labelled-${index}` : 'objects', rules, label);
  });
  const probe = {
    ...webhook('probe', [ruleFor(Lease, false)], PROBE_LABEL),
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': SYSTEM_NAMESPACE } },
  };
  return manifest(ValidatingWebhookConfiguration, { name }, { webhooks: [...webhooks, probe] });
}

/** The Lease that each sweep touches. Its review becomes the cluster's heartbeat. */
export function probeLease(settings: Watched): Draft {
  const annotations = {
    [PROBE_ANNOTATIONS.version]: VERSION,
    [PROBE_ANNOTATIONS.watching]: namesOf(sourcesIn(settings).filter(isAdmitted)).join(' '),
  };
  return manifest(Lease, { ...ADMISSION_PROBE, labels: { [PROBE_LABEL]: 'admission' }, annotations });
}

function ruleFor({ apiVersion, plural }: Kind<unknown>, withStatus: boolean): object {
  const { group, version } = splitApiVersion(apiVersion);
  return {
    apiGroups: [group],
    apiVersions: [version],
    resources: withStatus ? [plural, `${plural}/status`] : [plural],
    operations: ['CREATE', 'UPDATE', 'DELETE'],
  };
}

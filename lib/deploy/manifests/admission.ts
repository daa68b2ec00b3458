// The objects that make an API server report changes to the webhook function, as admission reviews.
import type { Selection } from '../../api/controller.ts';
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
  /** The certificate authority to trust for the URL, as PEM. Not needed for a public one. */
  certificate?: string | undefined;
}

const PROBE_LABEL = 'outrigger.dev/probe';
/**
 * The longest that we delay a write to the cluster. The function keeps running after the API server
 * has given up, so even a cold start still queues its reconcile request.
 */
const TIMEOUT_SECONDS = 2;

type WatchSettings = Pick<Settings, 'reconcilers' | 'hub'>;

function sourcesIn({ reconcilers, hub }: WatchSettings): EventSource[] {
  // The same kinds are watched in every cluster, so the hub stands for all.
  return eventSourcesOf(reconcilers, { cluster: hub, hub });
}

function namesOf(sources: readonly EventSource[]): string[] {
  return [...new Set(sources.map(({ kind }) => resourceName(kind)))];
}

/** The resources for which admission reports fewer changes than a forwarder would. */
export function unseenByAdmission(settings: WatchSettings): string[] {
  return namesOf(sourcesIn(settings).filter((source) => !isAdmitted(source)));
}

/**
 * Has one webhook for each way in which watched objects are selected, and one for the probe
 * Lease. They all fail open, so an outage of ours never blocks a write.
 */
export function webhookConfiguration(name: string, settings: WatchSettings, target: AdmissionTarget): Draft {
  const webhook = (title: string, rules: object[], { labels, annotation }: Selection): object => ({
    name: `${title}.outrigger.dev`,
    admissionReviewVersions: ['v1'],
    clientConfig: {
      url: routeOf(target.url, `admission/${target.token}`),
      ...(target.certificate && { caBundle: Buffer.from(target.certificate).toString('base64') }),
    },
    failurePolicy: 'Ignore',
    sideEffects: 'NoneOnDryRun',
    timeoutSeconds: TIMEOUT_SECONDS,
    matchConditions: [
      { name: 'not-a-dry-run', expression: '!has(request.dryRun) || !request.dryRun' },
      ...(annotation ? [{ name: 'annotated', expression: isAnnotatedExpression(annotation) }] : []),
    ],
    ...(labels && { objectSelector: labels }),
    rules,
  });
  const bySelection = Map.groupBy(sourcesIn(settings).filter(isAdmitted), ({ select }) => JSON.stringify(select));
  const webhooks = [...bySelection.values()].map((sources, index) => {
    const select = sources[0]?.select ?? {};
    // The API server need not call us for a change to status, unless that can call for a reconcile.
    const rules = sources.map(({ kind, followsStatus }) => ruleFor(kind, followsStatus));
    const title = select.labels ? `labelled-${index}` : select.annotation ? `annotated-${index}` : 'objects';
    return webhook(title, rules, select);
  });
  const probe = {
    ...webhook('probe', [ruleFor(Lease, false)], {
      labels: { matchExpressions: [{ key: PROBE_LABEL, operator: 'Exists' }] },
    }),
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': SYSTEM_NAMESPACE } },
  };
  return manifest(ValidatingWebhookConfiguration, { name }, { webhooks: [...webhooks, probe] });
}

/**
 * The Lease that each sweep updates. The admission review of that update shows that the webhook is
 * being called, and serves as the cluster's heartbeat.
 */
export function probeLease(settings: WatchSettings): Draft {
  const annotations = {
    [PROBE_ANNOTATIONS.version]: VERSION,
    [PROBE_ANNOTATIONS.watching]: namesOf(sourcesIn(settings).filter(isAdmitted)).join(' '),
  };
  return manifest(Lease, { ...ADMISSION_PROBE, labels: { [PROBE_LABEL]: 'admission' }, annotations });
}

/** In CEL: whether the object has the annotation before or after the write. The others stay in the cluster. */
function isAnnotatedExpression(annotation: string): string {
  return ['object', 'oldObject']
    .map(
      (side) =>
        `(${side} != null && has(${side}.metadata.annotations) && '${annotation}' in ${side}.metadata.annotations)`,
    )
    .join(' || ');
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

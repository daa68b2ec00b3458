// The shape of `outrigger.config.ts`, field by field. `checks.ts` has the checks that span several
// fields.
import * as z from 'zod';
import { healthRuleSchema } from '../../api/health-rule.ts';
import { API_VERSION, DNS_LABEL, DNS_SUBDOMAIN } from '../../api/object.ts';
import { DURATION, parseDuration } from '../../api/values/duration.ts';
import { NOTICE_TYPES } from '../../core/notices/notice.ts';
import { EVENT_MODES, isPeriod } from '../../core/settings.ts';

const name = z.string().max(63).regex(DNS_LABEL, 'must be lower-case letters, digits and dashes');
const accountName = z.string().max(253).regex(DNS_SUBDOMAIN, 'must be the name of a service account');
const text = z.string().min(1);
const texts = z.array(text).min(1);

const ACCOUNT = 'must be the 12 digits of an AWS account, in quotes';
const account = z.string(ACCOUNT).regex(/^\d{12}$/, ACCOUNT);
const region = z.string().regex(/^[a-z]{2,4}(-[a-z]+)+-\d+$/, 'must be an AWS region, like eu-west-1');
const https = z.url({ protocol: /^https$/, error: 'must be a URL that begins with https://' });
const arnOf = (service: string): z.ZodString =>
  z
    .string()
    .regex(new RegExp(`^arn:aws[a-z-]*:${service}:[a-z0-9-]+:\\d{12}:[^*?\\s]+$`), `must be an ARN of ${service}`);
const idOf = (prefix: string): z.ZodString =>
  z.string().regex(new RegExp(`^${prefix}-[0-9a-f]+$`), `must be an id like ${prefix}-0123456789abcdef0`);

const LABEL_PART = '[A-Za-z0-9]([-\\w.]{0,61}[A-Za-z0-9])?';
const labels = z.record(
  z.string().regex(new RegExp(`^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?${LABEL_PART}$`), 'must be the key of a label'),
  z
    .string()
    .regex(new RegExp(`^(${LABEL_PART})?$`), 'must be at most 63 letters, digits, dashes, underscores and dots'),
);

const schedule = z.string().refine((period) => {
  const minutes = DURATION.test(period) ? parseDuration(period) / 60_000 : 0;
  return period === 'off' || (Number.isInteger(minutes) && minutes >= 1 && minutes <= 24 * 60);
}, 'must be "off", or whole minutes from 1m to 24h');

const timeout = z.string().refine((duration) => {
  const seconds = DURATION.test(duration) ? parseDuration(duration) / 1000 : 0;
  return Number.isInteger(seconds) && seconds >= 10 && seconds <= 900;
}, 'must be whole seconds from 10s to 15m');

const kind = z.object({ apiVersion: z.string().regex(API_VERSION), kind: text, plural: name, namespaced: z.boolean() });

/** The most that Lambda allows a function that reads a queue. */
export const MOST_CONCURRENCY = 1000;

const sizing = {
  /**
   * Concurrent invocations for each reconciler. This limits the load on the API servers. @default 4
   */
  concurrency: z.int().min(2).max(MOST_CONCURRENCY).optional(),
  /** The time-out of one invocation, which reconciles up to 10 objects. @default '60s' */
  timeout: timeout.optional(),
  /** @default 512 */
  memoryMb: z.int().min(128).max(10_240).optional(),
};

const override = z.strictObject({
  ...sizing,
  /** The kinds that are watched for drift, in place of the reconciler's own list. */
  tracks: z.array(kind).optional(),
  /** Further IAM permissions for the reconciler's function. */
  iam: z
    .array(
      z.strictObject({
        actions: z.array(z.string().regex(/^[a-z0-9-]+:[\w*]+$/, 'must be an action, like s3:GetObject')).min(1),
        resources: z.array(z.string().regex(/^(\*|arn:.+)$/, 'must be an ARN, or *')).min(1),
      }),
    )
    .optional(),
  /**
   * Environment variables for the reconciler's function. They are visible in the CloudFormation
   * template, so never put a secret here.
   */
  environment: z
    .record(
      z
        .string()
        .regex(/^(?!AWS_|LAMBDA_|OUTRIGGER_)[A-Za-z]\w+$/, 'must be a name outside AWS_, LAMBDA_ and OUTRIGGER_'),
      z.string(),
    )
    .refine(
      (variables) => Buffer.byteLength(JSON.stringify(variables)) <= 3900,
      'may hold 3,900 bytes, as Lambda allows 4 KB',
    )
    .optional(),
});

const deployer = z
  .strictObject({
    /** The namespace of the service account, and so of the objects that can act as it. */
    namespace: name,
    serviceAccount: accountName,
    /** A ClusterRole that exists in the cluster, such as `admin`. */
    clusterRole: text.optional(),
    /** In place of `clusterRole`: the rules of a ClusterRole that `outrigger manifests` creates. */
    rules: z
      .array(
        z.strictObject({
          apiGroups: z.array(z.string()).min(1),
          resources: texts,
          verbs: texts,
          resourceNames: texts.optional(),
        }),
      )
      .min(1)
      .optional(),
  })
  .refine(({ clusterRole, rules }) => !clusterRole !== !rules, 'needs either clusterRole or rules');

const eks = z.strictObject({
  /** Its name in EKS. @default the cluster's name */
  name: z
    .string()
    .regex(/^[0-9A-Za-z][\w-]{0,99}$/, 'must be the name of an EKS cluster, not its ARN')
    .optional(),
  /** @default the stage's */
  account: account.optional(),
  /** @default the stage's */
  region: region.optional(),
  /**
   * The API server's URL. With `certificateAuthority`, it saves the functions a route to EKS, but you
   * must then update both when EKS rotates the authority.
   * @default asked of EKS
   */
  endpoint: https.optional(),
  /** In base64, as `aws eks describe-cluster` prints it. */
  certificateAuthority: z.base64('must be base64, as `aws eks describe-cluster` prints it').min(1).optional(),
  /** How the forwarder gets its role. Pod Identity does not work on Fargate. @default 'pod-identity' */
  identity: z.enum(['pod-identity', 'irsa']).default('pod-identity'),
  /** For IRSA: `identity.oidc.issuer`, as `aws eks describe-cluster` prints it. */
  oidcIssuer: https.optional(),
});

const secret = z.strictObject({
  /** The name or complete ARN of a secret that holds a kubeconfig. */
  id: z
    .string()
    .regex(
      /^([\w/+=.@-]{1,512}|arn:aws[a-z-]*:secretsmanager:[a-z0-9-]+:\d{12}:secret:[\w/+=.@-]+-[A-Za-z0-9]{6})$/,
      "must be a secret's name, or its complete ARN",
    ),
  /** @default the kubeconfig's current context */
  context: text.optional(),
  /** The key that encrypts it, unless that is the account's default. */
  kmsKeyArn: arnOf('kms').optional(),
});

const cluster = z.strictObject({
  name,
  /** For a ResourceBinding's `clusterSelector`. */
  labels: labels.default({}),
  /** Values for `${cluster.vars.X}` in a ResourceBinding. Never put a secret here. */
  variables: z.record(text, z.string()).default({}),
  /** For an EKS cluster, which the functions reach with a token signed by their IAM role. */
  eks: eks.optional(),
  /** For any other cluster, which the functions reach with a kubeconfig in Secrets Manager. */
  secret: secret.optional(),
  /** How its changes reach the queues. @default 'forwarder' on EKS, and otherwise 'webhook' */
  events: z.enum(EVENT_MODES).optional(),
  /** Its context in your kubeconfig, for `outrigger prepare`. @default one named like the cluster or its ARN */
  context: text.optional(),
  /** Leaves the forwarder's user and group to OpenShift, which refuses fixed ones. @default false */
  openShift: z.boolean().optional(),
  /** Deployers for this cluster, in addition to the stage's. */
  deployers: z.array(deployer).default([]),
});

const LOG_RETENTIONS = [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 3653] as const;

/** Health rules are copied into the stack's template, which CloudFormation limits to 1 MB. */
const HEALTH_RULES_BYTES = 64 * 1024;

const health = z
  .array(z.strictObject(healthRuleSchema.shape))
  .max(100)
  .refine((rules) => Buffer.byteLength(JSON.stringify(rules)) <= HEALTH_RULES_BYTES, 'may hold 64 KiB of rules');

/** A success can be as frequent as a test run, so these go to SNS only if the config asks for them. */
const ROUTINE_NOTICES = ['OperationSucceeded', 'EnvironmentRequestDone'];

const notices = z.strictObject(
  {
    /** The name of an event bus in the stage's account and region, or the ARN of one in its region. @default 'default' */
    eventBus: z
      .string()
      .regex(
        /^(arn:aws[a-z-]*:events:[a-z0-9-]+:\d{12}:event-bus\/)?[\w.-]{1,256}$/,
        'must be the name or the ARN of an event bus',
      )
      .default('default'),
    /** Also sends notices to a topic, for email and chat, with one message for each cause. `{}` is enough. */
    sns: z
      .strictObject({
        /** @default all but `OperationSucceeded` and `EnvironmentRequestDone` */
        types: z
          .array(z.enum(NOTICE_TYPES, `must be one of: ${NOTICE_TYPES.join(', ')}`))
          .min(1, 'needs at least one type. To send nothing to SNS, remove sns.')
          .default(NOTICE_TYPES.filter((type) => !ROUTINE_NOTICES.includes(type))),
        /** Addresses to subscribe to the topic that the stack creates. */
        emails: z.array(z.email('must be an email address')).default([]),
        /** A standard topic of your own, in the stage's region. @default the stack creates one */
        topicArn: arnOf('sns').optional(),
        /** The key that encrypts the topic, unless that is the one that AWS manages. */
        kmsKeyArn: arnOf('kms')
          .regex(/:key\//, "must be a key's ARN, since IAM does not take an alias for one")
          .optional(),
      })
      .optional(),
  },
  { error: ({ code }) => (code === 'invalid_type' ? 'must be {} to switch notices on, or be left out' : undefined) },
);

/** Fields that can be set at the top of the config, for every stage, or in one stage, which wins. */
const shared = {
  ...sizing,
  /** Failures before an object is dead-lettered. @default 10 */
  maxAttempts: z.int().min(1).optional(),
  /** @default '15m' */
  redriveEvery: schedule.optional(),
  /** @default '1h' */
  sweepEvery: schedule.optional(),
  /** @default 30 */
  logRetentionDays: z.literal(LOG_RETENTIONS).optional(),
  /**
   * Keeps a dead-letter queue when its reconciler or the stack is removed. Deploying it again then needs
   * `--import-existing-resources`.
   * @default false
   */
  retainDeadLetters: z.boolean().optional(),
  /** Narrows which service accounts an object may act as. */
  impersonation: z
    .strictObject({ namespaces: z.array(name).optional(), serviceAccounts: z.array(accountName).optional() })
    .optional(),
  /** Service accounts that `outrigger manifests` binds to a role, cluster-wide. */
  deployers: z.array(deployer).optional(),
  /** Rules in CEL by kind, for every Work. A Work's own come first, then the stage's, then those for all stages. */
  health: health.optional(),
  /** Lets CloudWatch alarms in the stage's account and region gate rollouts. This adds a function that reads them. */
  rolloutAlarms: z
    .strictObject({
      /** A binding may name the alarms that begin with one of these. An empty one allows all. */
      prefixes: z.array(z.string().max(255)).min(1).max(50),
      /** How often a stage's alarms are read while it rolls out or soaks. @default '30s' */
      readEvery: timeout.optional(),
    })
    .optional(),
  /** Publishes an EventBridge event for trouble, recoveries, rollouts and verdicts. `{}` is enough. @default off */
  notices: notices.optional(),
  /** What the stage is expected to hold. `cdk synth` warns if Work's concurrency cannot keep up with that. */
  fleetSize: z
    .strictObject({
      /** @default 50 */
      worksPerCluster: z.int().min(0).optional(),
      /** On average. @default 3 */
      objectsPerWork: z.int().min(1).optional(),
      /** What most of the Works have as `spec.checkInterval`. @default '10m' */
      checkInterval: z.string().refine(isPeriod, 'must be a duration of at least 1s, like 10m').optional(),
    })
    .optional(),
  /** Settings for single reconcilers, by name, such as `work` or `resource-binding`. */
  overrides: z.record(name, override).optional(),
};

const stage = z.strictObject({
  ...shared,
  account,
  region,
  /** The cluster whose objects may name other clusters. @default the only cluster */
  hub: name.optional(),
  clusters: z.array(cluster).min(1, 'needs at least one cluster').max(500, 'may be 500. Split them into two stages.'),
  alarms: z
    .strictObject({
      emails: z.array(z.email('must be an email address')).default([]),
      /** Such as a pager's address for CloudWatch. */
      urls: z.array(https).default([]),
      /** Topics of your own that get every alarm too. */
      topicArns: z.array(arnOf('sns')).max(4).default([]),
      /** Where your team reads the runbook. @default the page in the package */
      runbookUrl: https.max(200).optional(),
      /** A reconciler whose changes and events stay above this rate is assumed to be in a loop. @default 1000 */
      reconcilesPerMinute: z.int().min(1).default(1000),
    })
    .prefault({}),
  /** For API servers with a private endpoint. The subnets need a route to SQS. */
  vpc: z
    .strictObject({
      subnetIds: z.array(idOf('subnet')).min(1).max(16),
      securityGroupIds: z.array(idOf('sg')).min(1).max(5),
    })
    .optional(),
  /** Adds the webhook function, behind a public URL. `{}` is enough. */
  webhook: z
    .strictObject({
      /**
       * Reserves this much of the account's concurrency for it, which is also its limit. A new
       * account's quota is too low to reserve any.
       * @default none is reserved
       */
      concurrency: z.int().min(1).max(1000).optional(),
      /** Where clusters call it, for `outrigger manifests`: the stack's output `OutriggerWebhookUrl`, or a proxy of yours. */
      url: https.optional(),
    })
    .optional(),
});

export const configSchema = z.strictObject({
  ...shared,
  /**
   * Together with a stage's name, this names its stack, queues and functions. @default 'outrigger'
   */
  name: name.regex(/^[a-z]/, 'must begin with a letter').default('outrigger'),
  /** The built-in reconcilers to deploy, as in `['work']`. @default all */
  builtIns: z.array(name).optional(),
  /** Files that each export a reconciler, relative to this one. */
  reconcilers: z.array(text).default([]),
  stages: z.record(name, stage).refine((stages) => Object.keys(stages).length > 0, 'needs at least one stage'),
});

/** The part of a config that `outrigger health` reads. */
export const healthConfigSchema = z.object({
  health: shared.health,
  stages: z.record(z.string(), z.object({ health: shared.health })).default({}),
});

export type HealthConfig = z.output<typeof healthConfigSchema>;
/** What `defineConfig` takes. */
export type Config = z.input<typeof configSchema>;
export type ParsedConfig = z.output<typeof configSchema>;
export type StageConfig = z.output<typeof stage>;
export type ClusterConfig = z.output<typeof cluster>;
export type Deployer = z.output<typeof deployer>;
export type Override = z.output<typeof override>;

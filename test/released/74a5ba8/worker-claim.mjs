// lib/worker/claim.ts
import { randomUUID } from "node:crypto";

// lib/core/errors.ts
var ApiError = class extends Error {
  name = "ApiError";
  /** The HTTP status. */
  status;
  /** Such as `Forbidden` or `Conflict`. */
  reason;
  details;
  /** How long the server asked us to stay away. */
  retryAfterMs;
  constructor(message, answer) {
    super(message);
    this.status = answer.status;
    this.reason = answer.reason;
    this.details = answer.details;
    this.retryAfterMs = answer.retryAfterMs;
  }
};
function isStatus(error, ...statuses) {
  return error instanceof ApiError && statuses.includes(error.status);
}
var ConfigError = class extends Error {
  name = "ConfigError";
};

// lib/core/conditions.ts
import * as z from "zod";
var conditionSchema = z.object({
  type: z.string().describe("What the condition is about."),
  status: z.enum(["True", "False", "Unknown"]).describe("Whether it holds."),
  reason: z.string().describe("Why, in one CamelCase word."),
  message: z.string().describe("Why, for people."),
  observedGeneration: z.int().optional().describe("The generation that it speaks of."),
  lastTransitionTime: z.string().meta({ format: "date-time" }).describe("When its status last changed.")
});
function findCondition(conditions, type) {
  return conditions?.find((condition) => condition.type === type);
}

// lib/core/crd.ts
import * as z4 from "zod";

// lib/core/object.ts
function splitApiVersion(apiVersion) {
  const slash = apiVersion.indexOf("/");
  return { group: apiVersion.slice(0, Math.max(slash, 0)), version: apiVersion.slice(slash + 1) };
}
function groupOf({ apiVersion }) {
  return splitApiVersion(apiVersion).group;
}
var LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
var DNS_LABEL = new RegExp(`^${LABEL}$`);
var DNS_SUBDOMAIN = new RegExp(`^${LABEL}(\\.${LABEL})*$`);
var API_VERSION = new RegExp(`^(${LABEL}(\\.${LABEL})*/)?${LABEL}$`);

// lib/core/status.ts
import * as z3 from "zod";

// lib/core/retry.ts
import * as z2 from "zod";

// lib/core/duration.ts
var DURATION = /^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$/;

// lib/core/retry.ts
var retrySchema = z2.object({
  attempts: z2.int().describe("Failed attempts at this generation."),
  nextAt: z2.string().describe("When the next attempt is due. For a dead letter, when it is given up as lost."),
  lastError: z2.string().describe("Why the last counted attempt failed.")
});
var MAX_BACKOFF_MS = 15 * 6e4;
var LETTER_LIFE_MS = 13 * 24 * 36e5;

// lib/core/status.ts
var runtimeStatusSchema = z3.object({
  observedGeneration: z3.int().describe("The generation that this status speaks of, or -1 before the first reconcile."),
  conditions: z3.array(conditionSchema).meta({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"] }).describe("Ready, then Reconciling or Stalled while either is true, and those of the reconciler."),
  retry: retrySchema.describe("Present while the object is failing and will be tried again.")
});

// lib/core/crd.ts
var READY = '.status.conditions[?(@.type=="Ready")]';
var STANDARD_COLUMNS = [
  { name: "Ready", jsonPath: `${READY}.status` },
  { name: "Reason", jsonPath: `${READY}.reason` },
  { name: "Attempts", jsonPath: ".status.retry.attempts", type: "integer" },
  { name: "Age", jsonPath: ".metadata.creationTimestamp", type: "date" },
  { name: "Message", jsonPath: `${READY}.message`, priority: 1 }
];

// lib/core/kinds.ts
function namespaced(apiVersion, kind, plural = `${kind.toLowerCase()}s`) {
  return { apiVersion, kind, plural, namespaced: true };
}
function clusterWide(apiVersion, kind) {
  return { ...namespaced(apiVersion, kind), namespaced: false };
}
var RBAC = "rbac.authorization.k8s.io/v1";
var ClusterRole = clusterWide(RBAC, "ClusterRole");
var ClusterRoleBinding = clusterWide(RBAC, "ClusterRoleBinding");
var ConfigMap = namespaced("v1", "ConfigMap");
var CronJob = namespaced("batch/v1", "CronJob");
var CustomResourceDefinition = clusterWide(
  "apiextensions.k8s.io/v1",
  "CustomResourceDefinition"
);
var DaemonSet = namespaced("apps/v1", "DaemonSet");
var Deployment = namespaced("apps/v1", "Deployment");
var Event = namespaced("v1", "Event");
var HorizontalPodAutoscaler = namespaced(
  "autoscaling/v2",
  "HorizontalPodAutoscaler"
);
var Ingress = namespaced("networking.k8s.io/v1", "Ingress", "ingresses");
var Job = namespaced("batch/v1", "Job");
var Lease = namespaced("coordination.k8s.io/v1", "Lease");
var LimitRange = namespaced("v1", "LimitRange");
var Namespace = clusterWide("v1", "Namespace");
var NetworkPolicy = namespaced(
  "networking.k8s.io/v1",
  "NetworkPolicy",
  "networkpolicies"
);
var Node = clusterWide("v1", "Node");
var PersistentVolumeClaim = namespaced("v1", "PersistentVolumeClaim");
var Pod = namespaced("v1", "Pod");
var PodDisruptionBudget = namespaced("policy/v1", "PodDisruptionBudget");
var ReplicaSet = namespaced("apps/v1", "ReplicaSet");
var ResourceQuota = namespaced("v1", "ResourceQuota");
var Role = namespaced(RBAC, "Role");
var RoleBinding = namespaced(RBAC, "RoleBinding");
var Secret = namespaced("v1", "Secret");
var Service = namespaced("v1", "Service");
var ServiceAccount = namespaced("v1", "ServiceAccount");
var StatefulSet = namespaced("apps/v1", "StatefulSet");

// lib/core/resource.ts
import * as z5 from "zod";
function validated(schema, ...validations) {
  const meta = schema.meta();
  const earlier = meta?.["x-kubernetes-validations"] ?? [];
  return schema.meta({ ...meta, "x-kubernetes-validations": [...earlier, ...validations] });
}
var durationSchema = validated(z5.string().max(32).regex(DURATION), {
  rule: "duration(self) >= duration('1s')",
  message: "must be a duration of at least 1s, like 30s, 10m or 1h30m"
});
function defineResource(options) {
  const { apiVersion, kind, description, columns = [], validations = [], status: status2 = z5.object({}) } = options;
  const refuse = (problem) => {
    throw new ConfigError(`Resource ${kind}: ${problem}`);
  };
  if (!API_VERSION.test(apiVersion) || !groupOf(options).includes(".")) {
    refuse(`apiVersion "${apiVersion}" must be a domain and a version, like example.com/v1.`);
  }
  if (!/^[A-Z][A-Za-z0-9]*$/.test(kind)) refuse("kind must be one CamelCase word, like Site.");
  const plural = options.plural ?? pluralOf(kind);
  if (!DNS_LABEL.test(plural)) refuse(`plural "${plural}" must be in lower case, like sites.`);
  const taken = Object.keys(status2.shape).find((field) => field in runtimeStatusSchema.shape);
  if (taken) refuse(`status.${taken} is written by the runtime. Remove it from the schema.`);
  return {
    apiVersion,
    kind,
    plural,
    namespaced: true,
    description,
    columns,
    validations,
    spec: options.spec,
    status: status2
  };
}
function pluralOf(kind) {
  const word = kind.toLowerCase();
  if (/[^aeiou]y$/.test(word)) return `${word.slice(0, -1)}ies`;
  return /(s|x|z|ch|sh)$/.test(word) ? `${word}es` : `${word}s`;
}

// lib/reconcilers/operation/protocol.ts
var SETTLED_LABEL = "outrigger.dev/settled";
var UNSETTLED = `!${SETTLED_LABEL}`;
var REPORT_ANNOTATION = "outrigger.dev/worker-report";
function reportText(claim, news) {
  return `${claim} ${news}`;
}
function isFinished({ status: status2 }) {
  return status2?.phase === "Succeeded" || status2?.phase === "Failed";
}
function isHeldBack({ metadata, spec: spec2, status: status2 }) {
  return Boolean(spec2.cancel || metadata.deletionTimestamp || findCondition(status2?.conditions, "Paused"));
}

// lib/reconcilers/operation/resource.ts
import * as z6 from "zod";
var MAX_STEPS = 32;
var LOG_LINES = 20;
var LINE_LENGTH = 400;
var STEP_MESSAGE_LENGTH = 1e3;
var STEP_KIND = /^[A-Za-z0-9][-A-Za-z0-9_./]{0,62}$/;
var FIXED = { rule: "self == oldSelf", message: "cannot change. Cancel this Operation, and create another." };
var time = z6.string().max(40).meta({ format: "date-time" });
var state = z6.enum(["Pending", "Active", "Succeeded", "Failed"]);
var step = z6.object({
  name: z6.string().max(63).regex(DNS_LABEL).describe("Names the step in status. No two may share it."),
  kind: z6.string().max(63).regex(STEP_KIND).describe("Which workers may claim it."),
  parameters: z6.record(z6.string(), z6.unknown()).optional().describe("Handed to the worker as they are.")
});
var spec = z6.object({
  target: validated(z6.string().min(1).max(253), FIXED).describe(
    "What the steps act on. In a namespace, one Operation at a time is active on a target."
  ),
  steps: validated(z6.array(step).min(1).max(MAX_STEPS), FIXED, {
    rule: "self.all(a, self.exists_one(b, a.name == b.name))",
    message: "must each have a name of their own"
  }).describe("Carried out in order. One that fails, fails the Operation."),
  whenBusy: z6.enum(["Queue", "Reject"]).default("Queue").describe("If the target is busy: wait in order of creation, or fail at once."),
  startTimeout: durationSchema.default("1h").describe("How long an open step may go unclaimed. Waiting for the target does not count."),
  // A worker times its own stop by this, so it must not be shortened behind the worker's back.
  heartbeatTimeout: validated(durationSchema, FIXED).default("3m").describe("How long a worker may be silent before its step fails."),
  cancel: z6.boolean().default(false).describe("Set it to fail the Operation and stop its worker."),
  ttlAfterFinished: durationSchema.default("240h").describe("How long a finished Operation is kept.")
});
var stepStatus = z6.object({
  name: z6.string().max(63).describe("As in spec.steps."),
  state: state.describe("Pending until a worker claims it."),
  openedAt: time.optional().describe("Since when workers may claim it."),
  worker: z6.string().max(253).optional().describe("Who claimed it."),
  claim: z6.string().max(64).optional().describe("Tells the claim from any other, even by a worker of the same name."),
  startedAt: time.optional().describe("When it was claimed."),
  heartbeatAt: time.optional().describe("When its worker last reported."),
  finishedAt: time.optional().describe("When it succeeded or failed."),
  exitCode: z6.int().optional().describe("Of the worker's command."),
  reason: z6.string().max(63).optional().describe("Why it failed, in one word."),
  message: z6.string().max(STEP_MESSAGE_LENGTH).optional().describe("Why it failed, for people."),
  log: z6.array(z6.string().max(LINE_LENGTH)).max(LOG_LINES).optional().describe("The worker's last lines.")
});
var status = z6.object({
  phase: state.describe("Pending while it waits for its target. Succeeded and Failed are final."),
  ticket: z6.string().max(32).describe("While it is Pending, its place among those created in the same second."),
  startedAt: time.describe("When it got its target."),
  finishedAt: time.describe("When it succeeded or failed."),
  steps: z6.array(stepStatus).max(MAX_STEPS).describe("One for each of spec.steps, in order.")
});
function finalVerdict(verdicts, fields) {
  const reached = `has(oldSelf.status) && has(oldSelf.status.phase) && oldSelf.status.phase in ${JSON.stringify(verdicts)}`;
  const kept = ["phase", ...fields].map((name) => {
    const [now, before] = [`self.status.${name}`, `oldSelf.status.${name}`];
    return `(!has(${before}) || (has(${now}) && ${now} == ${before}))`;
  });
  return {
    rule: `!(${reached}) || (has(self.status) && ${kept.join(" && ")})`,
    message: "the verdict is final, and cannot be changed or removed. To try again, create a new object."
  };
}
var Operation = defineResource({
  apiVersion: "outrigger.dev/v1alpha1",
  kind: "Operation",
  description: "Ordered steps on one target, carried out by outside workers.",
  spec,
  status,
  columns: [
    { name: "Target", jsonPath: ".spec.target" },
    { name: "Phase", jsonPath: ".status.phase" },
    { name: "Step", jsonPath: '.status.steps[?(@.state=="Active")].name' },
    { name: "Worker", jsonPath: '.status.steps[?(@.state=="Active")].worker', priority: 1 }
  ],
  validations: [finalVerdict(["Succeeded", "Failed"], ["finishedAt", "steps"])]
});

// lib/worker/claim.ts
var ToldToStop = class extends Error {
  name = "ToldToStop";
};
function openStepOf(operation, kinds) {
  if (operation.status?.phase !== "Active" || isHeldBack(operation)) return void 0;
  const steps = operation.status.steps ?? [];
  const index = steps.findIndex(({ state: state2 }) => state2 !== "Succeeded");
  const open = steps[index]?.state === "Pending" && steps[index].openedAt;
  return open && kinds.includes(operation.spec.steps[index]?.kind ?? "") ? index : void 0;
}
function readOperation(kube, ref) {
  return kube.get(Operation, ref);
}
var Claim = class {
  index;
  #id = randomUUID();
  #operation;
  constructor(operation, index) {
    this.#operation = operation;
    this.index = index;
  }
  /** As last read or written. */
  get operation() {
    return this.#operation;
  }
  /** Resolves to whether this worker won. Repeated after a lost answer, it recognises its own claim. */
  async take(kube, worker, time2) {
    const fields = { state: "Active", worker, claim: this.#id, startedAt: time2, heartbeatAt: time2 };
    while (!await this.#swap(kube, fields)) {
      const fresh = await readOperation(kube, this.#operation.metadata);
      if (fresh?.metadata.uid !== this.#operation.metadata.uid) return false;
      this.#operation = fresh;
      if (this.#step?.claim === this.#id) return this.#step.state === "Active";
      if (openStepOf(fresh, [fresh.spec.steps[this.index]?.kind ?? ""]) !== this.index) return false;
    }
    return true;
  }
  /** Lays `fields` over the step's status. Throws `ToldToStop`, with nothing written, if the step is not ours to run. */
  async report(kube, fields) {
    for (; ; ) {
      if (fields.finishedAt && fields.finishedAt === this.#step?.finishedAt) return;
      this.#throwIfOver();
      if (await this.#swap(kube, fields)) return;
      await this.#refresh(kube);
    }
  }
  /** Throws `ToldToStop` if the step is not ours to run. */
  async check(kube) {
    await this.#refresh(kube);
    this.#throwIfOver();
  }
  /** Wakes the reconciler. `ended` also tells it that nothing of ours runs on the target any more. */
  async announce(kube, news) {
    const { metadata } = this.#operation;
    const annotations = { [REPORT_ANNOTATION]: reportText(this.#id, news) };
    await kube.patch(Operation, metadata, { metadata: { uid: metadata.uid, annotations } }).catch((error) => {
      if (!isStatus(error, 404, 409, 422)) throw error;
    });
  }
  get #step() {
    return this.#operation.status?.steps?.[this.index];
  }
  #throwIfOver() {
    const step2 = this.#step;
    if (isFinished(this.#operation))
      throw new ToldToStop(`The Operation has finished (${step2?.reason ?? step2?.state}).`);
    if (step2?.claim !== this.#id || step2.state !== "Active") throw new ToldToStop("The step is no longer ours.");
  }
  async #refresh(kube) {
    const fresh = await readOperation(kube, this.#operation.metadata);
    if (!fresh) throw new ToldToStop("The Operation is gone.");
    if (fresh.metadata.uid !== this.#operation.metadata.uid) throw new ToldToStop("The Operation was replaced.");
    this.#operation = fresh;
  }
  /** Resolves to false if the Operation is not as we last saw it. `/status` honours no guard but the version. */
  async #swap(kube, fields) {
    const { metadata, status: status2 } = this.#operation;
    const steps = status2?.steps?.map((step2, index) => index === this.index ? { ...step2, ...fields } : step2);
    const patch = { metadata: { resourceVersion: metadata.resourceVersion }, status: { steps } };
    try {
      this.#operation = await kube.patch(Operation, metadata, patch, "status");
      return true;
    } catch (error) {
      if (isStatus(error, 409) || isStatus(error, 404) && !await readOperation(kube, metadata)) return false;
      throw error;
    }
  }
};
export {
  Claim,
  ToldToStop,
  openStepOf,
  readOperation
};

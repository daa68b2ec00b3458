// A fleet with stages, for the property test of gates. It runs the binding's pure functions in the order
// of `rollout.ts`, and keeps its own account of what really happened, whatever the binding saw.
import { isReadOnly } from '../../../lib/apply/index.ts';
import { contentHashOf } from '../../../lib/reconcilers/resource-binding/content.ts';
import { annotationsFor, triedRevisionOf } from '../../../lib/reconcilers/resource-binding/last-ready.ts';
import { desiredWorkFor, placementsOf, seenReadyIn } from '../../../lib/reconcilers/resource-binding/placement.ts';
import { ResourceBinding } from '../../../lib/reconcilers/resource-binding/resource.ts';
import { recordFor, specHashOf } from '../../../lib/reconcilers/resource-binding/revisions/record.ts';
import { desiredAfterRollback } from '../../../lib/reconcilers/resource-binding/revisions/rollback.ts';
import { rollUp } from '../../../lib/reconcilers/resource-binding/roll-up.ts';
import { approvalsOf } from '../../../lib/reconcilers/resource-binding/stages/approval.ts';
import { assignStages, inStage } from '../../../lib/reconcilers/resource-binding/stages/assign.ts';
import { watchAlarms, withAnswers } from '../../../lib/reconcilers/resource-binding/stages/questions.ts';
import { summarizeRollout } from '../../../lib/reconcilers/resource-binding/summary.ts';
import { configMap } from '../objects.ts';
import { statusAt } from './works.ts';

export const contentIn = ({ manifests }) => manifests[0].data.version;

export class StagedFleet {
  now = Date.parse('2030-01-01T00:00:00Z');
  uid = 'binding-0';
  /** By name: `tier`, `flavour`, `work`, `state`, `trouble`, `readySince`, and each content at which it `wasReady`. */
  clusters = new Map();
  version = 'v0';
  settings = {};
  rollout = { stages: [] };
  /** One alarm, which every stage that has alarms names. */
  alarm = { state: 'Quiet', firedAt: undefined, quietSince: 0 };
  records = [];
  approvals = [];
  status = {};
  #specs = new Map();
  #question = undefined;
  #uids = 0;

  add(tier) {
    const name = `c${this.clusters.size}`;
    this.clusters.set(name, { name, tier, flavour: 'x', wasReady: [] });
  }

  /** What the cluster is to run, in the model's own words. */
  wantedOn({ flavour }) {
    return `${this.version} ${flavour}`;
  }

  get spec() {
    const manifests = [configMap('app', { version: `${this.version} \${cluster.vars.flavour}` })];
    return ResourceBinding.spec.parse({
      template: { manifests, ...this.settings },
      substitute: true,
      rollout: this.rollout,
    });
  }

  setAlarm(state) {
    if (state === 'Firing' && this.alarm.state !== 'Firing') this.alarm.firedAt = new Date(this.now).toISOString();
    if (this.alarm.state === 'Firing') this.alarm.quietSince = this.now;
    this.alarm.state = state;
  }

  approve(stage) {
    const { number, hash } = this.records.at(-1) ?? {};
    const spec = { bindingUID: this.uid, stage, revision: number, content: hash };
    this.approvals.push({ spec, seen: this.#specs.get(number)?.contents });
  }

  /** The hub comes back from a backup, with a new uid and no status. */
  restore() {
    Object.assign(this, { uid: `binding-${++this.#uids}`, status: {} });
  }

  /** The cluster's Work is reconciled. */
  report(cluster) {
    const { work } = cluster;
    if (!work) return;
    const content = contentIn(work.spec);
    const writes = !isReadOnly(work.spec);
    cluster.state = writes ? (cluster.trouble ?? (content.startsWith('bad') ? 'timedOut' : 'ready')) : 'ready';
    const isReady = cluster.state === 'ready';
    if (cluster.readyCondition?.holds !== isReady) cluster.readyCondition = { holds: isReady, since: this.now };
    work.status = statusAt(work.metadata.generation, cluster.state);
    const condition = work.status.conditions.find(({ type }) => type === 'Ready');
    condition.lastTransitionTime = new Date(cluster.readyCondition.since).toISOString();
    cluster.readySince = isReady ? (cluster.readySince ?? this.now) : undefined;
    if (isReady && writes) cluster.wasReady = [...cluster.wasReady.filter((each) => each !== content), content];
  }

  /** One reconcile of the binding. `check` sees the step before it is taken. It crashes after `crashAfter` writes. */
  async pass(decide, check, { crashAfter = Infinity, losesAnswer = false } = {}) {
    const { spec, now, records } = this;
    const config = [...this.clusters.values()].map(({ name, tier, flavour }) => ({
      name,
      labels: { tier },
      variables: { flavour },
    }));
    const stages = assignStages(spec.rollout, config);
    const policy = { ...spec.rollout, template: spec.template, stages, mayChange: true, mayRemove: true };
    const desired = stages.flatMap((stage) =>
      inStage(
        stage,
        config.map((cluster) => desiredWorkFor(spec, cluster)),
      ),
    );
    const seenReady = seenReadyIn(this.status);
    const place = (wanted) =>
      placementsOf(
        wanted,
        [...this.clusters.values()].flatMap(({ work }) => work ?? []),
        seenReady,
      );
    this.#record(spec, desired, config);

    const alarms = withAnswers(this.status.alarms ?? {}, losesAnswer ? [] : this.#answers(), now);
    const binding = { uid: this.uid, namespace: 'shop', name: 'app' };
    const approved = new Set(approvalsOf(this.approvals, binding, records.at(-1)).map((each) => each.spec.stage));
    const decideOn = (wanted, earlier = []) =>
      decide({ binding, placements: place(wanted), policy, records, approved, earlier, reading: alarms.reading, now });
    if (decideOn(desired, this.status.stages).rollBackBecause) records.at(-1).result = 'RolledBack';
    const current = records.at(-1);
    const isRolledBack = current.result === 'RolledBack';
    const wanted = isRolledBack
      ? await desiredAfterRollback(place(desired), records, async ({ number }) => this.#specs.get(number))
      : desired;
    const decision = decideOn(wanted, this.status.stages);
    const changing = place(wanted).filter(({ cluster }) => decision.step.change.includes(cluster));
    check(this, changing);

    if (changing.length > 0 && stages.some((stage) => stage.alarms.length > 0)) this.status.stages = decision.stages;
    for (const placement of changing.slice(0, crashAfter)) this.#write(placement, current);
    if (Number.isFinite(crashAfter)) return;
    const after = decideOn(wanted, decision.stages);
    const ask = async (question) => {
      this.#question = question;
    };
    const { state } = summarizeRollout(place(desired), policy, [], after.gate);
    if (!isRolledBack && current.result !== 'RolledOut' && !isReadOnly(spec.template))
      current.result = { ready: 'RolledOut', failed: 'Halted' }[state];
    this.status = {
      ...rollUp(place(desired)),
      stages: after.stages,
      alarms: await watchAlarms({ ask }, alarms, after.watch, now),
    };
  }

  #record(spec, desired, config) {
    const clusters = Object.fromEntries(desired.map((each) => [each.cluster, contentHashOf(each.spec)]));
    const used = Math.max(0, ...[...this.clusters.values()].map(({ work }) => triedRevisionOf(work) || 0));
    const record = recordFor(this.records, { specHash: specHashOf(spec), clusters }, { used, createdAt: '' });
    if (record.number === this.records.at(-1)?.number) this.records.pop();
    this.records.push(record);
    const known = this.#specs.get(record.number);
    this.#specs.set(record.number, {
      ...spec,
      clusters: { ...Object.fromEntries(config.map((each) => [each.name, each])), ...known?.clusters },
      contents: known?.contents ?? new Map([...this.clusters].map(([name, each]) => [name, this.wantedOn(each)])),
    });
  }

  /** The open question is answered as the function would: only the time that it names, or a change, ends its watch. */
  #answers() {
    if (!this.#question) return [];
    const { token, since, names, answerAt, known } = this.#question;
    const { state, firedAt } = this.alarm;
    const hasFired = state === 'Firing' || (state === 'Quiet' && firedAt >= since);
    const alarms = [{ name: names[0], state, ...(hasFired && { firedAt }) }];
    if (this.now < Date.parse(answerAt) && known === state + (alarms[0].firedAt ?? '')) return [];
    this.#question = undefined;
    return [{ token, readAt: new Date(this.now).toISOString(), alarms }];
  }

  #write(placement, revision) {
    const { cluster: name, spec, work } = placement;
    const cluster = this.clusters.get(name);
    const { uid = `work-${++this.#uids}`, generation = 0, annotations } = work?.metadata ?? {};
    const metadata = {
      uid,
      generation: generation + 1,
      annotations: { ...annotations, ...annotationsFor(placement, revision) },
    };
    const isSame = work && contentIn(work.spec) === contentIn(spec) && isReadOnly(work.spec) === isReadOnly(spec);
    if (!isSame) cluster.readySince = undefined;
    if (!isReadOnly(spec)) cluster.delivered = contentIn(spec);
    Object.assign(cluster, { work: { ...work, metadata, spec }, state: 'unobserved' });
  }
}

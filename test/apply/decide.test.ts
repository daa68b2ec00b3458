// What is decided for one object, from what was observed. No cluster is involved.
import { describe, expect, it } from 'vitest';
import { ConfigMap, Job, Namespace } from '../../lib/api/index.ts';
import { revisionOf } from '../../lib/apply/sync/applied-state.ts';
import { decideFromComparison, decideFromObject } from '../../lib/apply/sync/decide.ts';

const NOW = Date.parse('2026-01-01T00:00:00Z');
const HASH = 'aaaaaaaaaaaaaaaa';
const OLD_HASH = 'bbbbbbbbbbbbbbbb';
const OWNER = { reconciler: 'work', cluster: 'hub', namespace: 'team', name: 'app' };
const SIBLING = 'work/hub/team/other';
const OTHER_TENANT = 'work/hub/elsewhere/other';
const DELETED = { deletionTimestamp: '2026-01-01T00:00:00Z' };
const SUSPEND = { suspend: true };
const REPORT_DIFF = { type: 'ReportDiff' };

/** The state that a Work has stored after correcting an object this often, the last time just now. */
const corrected = (count) => ({
  corrections: { manager: 'rival', count, lastAt: new Date(NOW).toISOString() },
  rollout: { revision: `${HASH}.earlier` },
});

function observe({
  kind = ConfigMap,
  body = { data: { k: 'ours' } },
  labels = undefined,
  live = undefined,
  previous = {},
  suspend = false,
  ...strategy
}) {
  const { apiVersion } = kind;
  const namespace = kind.namespaced ? 'team' : '';
  const group = apiVersion === 'v1' ? '' : apiVersion.split('/')[0];
  const applyStrategy = {
    type: 'Apply',
    comparisonOption: 'PartialComparison',
    whenToApply: 'Always',
    whenToTakeOver: 'IfNoDiff',
    ...strategy,
  };
  return {
    owner: OWNER,
    policy: { applyStrategy, ignore: [], propagationPolicy: 'Background', timeout: '10m', suspend },
    desired: {
      identifier: { group, version: 'v1', kind: kind.kind, namespace, name: 'a' },
      draft: { apiVersion, kind: kind.kind, metadata: { name: 'a', labels }, ...body },
      hash: HASH,
      roundedHash: HASH,
    },
    kind,
    live: live && { apiVersion, kind: kind.kind, ...live },
    previous,
    now: NOW,
  };
}

/** An object that no Work owns. */
const unowned = (metadata = {}) => ({ metadata: { name: 'a', uid: 'uid', resourceVersion: '1', ...metadata } });

/** An object as a Work leaves it, by default this one with the current manifest. */
const applied = ({ hash = HASH, owner = 'work/hub/team/app', annotations = {}, ...metadata } = {}) =>
  unowned({
    labels: { 'outrigger.dev/reconciler': 'work' },
    annotations: {
      'outrigger.dev/owner': owner,
      'outrigger.dev/manifest-hash': hash,
      'outrigger.dev/spared': '[]',
      ...annotations,
    },
    ...metadata,
  });

/** The action, and the reason if the object is reported as failed or skipped. */
function describeDecision({ action, error, result }) {
  const reason = (error ?? result?.error ?? result?.skipped)?.reason;
  return reason ? `${action}: ${reason}` : action;
}

describe('from the object alone', () => {
  const hold = { reason: 'Held', message: 'it waits.' };
  const released = { 'outrigger.dev/released': 'true' };

  it.each([
    ['a missing object is created', {}, 'create'],
    ['a missing object is not created while the Work is suspended', SUSPEND, 'none: Suspended'],
    ['a missing object is not created under ReportDiff', REPORT_DIFF, 'none: Suspended'],
    ['an object that was deleted a few times is created again', { previous: corrected(4) }, 'create'],
    ['an object that keeps being deleted is left for a while', { previous: corrected(5) }, 'none'],
    ['a changed manifest is applied without a dry run', { live: applied({ hash: OLD_HASH }) }, 'update'],
    ['a suspended Work compares a changed manifest', { live: applied({ hash: OLD_HASH }), ...SUSPEND }, 'compare'],
    ['an unchanged manifest is compared', { live: applied() }, 'compare'],
    ['an object with no owner is compared', { live: unowned() }, 'compare'],
    ['a terminating object is waited for', { live: applied(DELETED) }, 'none: Terminating'],
    ['a terminating object is compared under ReportDiff', { live: applied(DELETED), ...REPORT_DIFF }, 'compare'],
    [
      'an object that lost its annotations is recognized by its uid',
      { live: unowned(), previous: { rollout: { revision: revisionOf(OLD_HASH, unowned()) } } },
      'update',
    ],
    [
      'an object that a sibling has released is ours',
      { live: applied({ owner: SIBLING, hash: OLD_HASH, annotations: released }) },
      'update',
    ],
    [
      'an object that another tenant has released is not ours',
      { live: applied({ owner: OTHER_TENANT, hash: OLD_HASH, annotations: released }) },
      'compare',
    ],
    ['a held object is not created', { previous: { hold } }, 'none: Held'],
    ['a held object is not updated', { previous: { hold }, live: applied({ hash: OLD_HASH }) }, 'none: Held'],
    ['a held object is not taken over', { previous: { hold }, live: unowned() }, 'none: Held'],
    ['a held object that has its manifest is compared', { previous: { hold }, live: applied() }, 'compare'],
    ['a held object that was deleted is created again', { previous: { hold, ...corrected(1) } }, 'create'],
  ])('%s', (_, observed, expected) => {
    expect(describeDecision(decideFromObject(observe(observed)))).toBe(expected);
  });

  it.each([
    ['fails if it is terminating', { live: applied(DELETED) }, 'reject: NamespaceTerminating'],
    ['is left alone if its owner has it as we want it', { live: applied({ owner: OTHER_TENANT }) }, 'none'],
    ['gets our labels if a sibling owns it', { live: applied({ owner: SIBLING }), labels: { a: '1' } }, 'share'],
    [
      'gets no labels while the Work is suspended',
      { live: applied({ owner: SIBLING }), labels: { a: '1' }, ...SUSPEND },
      'none: Suspended',
    ],
    [
      'gets no labels if another tenant owns it',
      { live: applied({ owner: OTHER_TENANT }), labels: { a: '1' } },
      'none: NotOwned',
    ],
  ])('a Namespace %s', (_, observed, expected) => {
    const decision = decideFromObject(observe({ kind: Namespace, body: {}, ...observed }));
    expect(describeDecision(decision)).toBe(expected);
    expect(decision.inInventory).toBeFalsy();
  });

  describe('a Job with a TTL', () => {
    const decide = (observed) =>
      decideFromObject(observe({ kind: Job, body: { spec: { ttlSecondsAfterFinished: 0 } }, ...observed }));

    it('is created without its TTL, and is given it once it has finished', () => {
      const { fresh } = decide({}).inputs;
      expect(fresh.spec).toEqual({});
      const running = unowned(fresh.metadata);
      expect(decide({ live: running }).action).toBe('compare');
      const status = { conditions: [{ type: 'Complete', status: 'True' }] };
      expect(decide({ live: { ...running, status } })).toMatchObject({
        action: 'annotate',
        finished: { manifest: HASH },
        inputs: { pair: { draft: { spec: { ttlSecondsAfterFinished: 0 } } } },
      });
    });

    it.each([
      ['stays ready', { manifest: HASH }, 'none', 'Ready'],
      ['stays failed', { manifest: HASH, failure: 'it failed' }, 'none', 'Failed'],
      ['runs again if its manifest has changed', { manifest: OLD_HASH }, 'create', undefined],
    ])('that has been removed %s', (_, finished, action, health) => {
      const decision = decide({ previous: { finished } });
      expect([decision.action, decision.result.health?.health, decision.inInventory]).toEqual([action, health, true]);
    });
  });
});

describe('from a comparison', () => {
  const path = ['data', 'k'];
  const SAME = [];
  const EDITED = [{ path, origin: path, wanted: 'ours', actual: 'theirs' }];
  /** An object of ours whose value `manager` owns. */
  const writtenBy = (manager) => ({
    ...applied({ managedFields: [{ manager, fieldsV1: { 'f:data': { 'f:k': {} } } }] }),
    data: { k: 'theirs' },
  });
  const drifted = writtenBy('rival');

  function decide(observed, changes) {
    const request = decideFromObject(observe(observed));
    expect(request.action).toBe('compare');
    return decideFromComparison(request, { changes, additions: [], isInvalid: false, wanted: request.pair.draft });
  }

  it.each([
    ['nothing is written if nothing differs', { live: applied() }, SAME, 'none'],
    ['a lost label is written again', { live: applied({ labels: {} }) }, SAME, 'annotate'],
    ['drift is corrected', { live: drifted }, EDITED, 'correct'],
    ['drift is left under IfNotDrifted', { live: drifted, whenToApply: 'IfNotDrifted' }, EDITED, 'none'],
    ['drift is left while the Work is suspended', { live: drifted, ...SUSPEND }, EDITED, 'none'],
    ['drift that keeps coming back is left for a while', { live: drifted, previous: corrected(5) }, EDITED, 'none'],
    ["a webhook's change to our own write is not drift", { live: writtenBy('outrigger-work') }, EDITED, 'none'],
    [
      'a changed manifest waits while the Work is suspended',
      { live: applied({ hash: OLD_HASH }), ...SUSPEND },
      EDITED,
      'none: Suspended',
    ],
  ])('on an object of ours, %s', (_, observed, changes, expected) => {
    const decision = decide(observed, changes);
    expect([describeDecision(decision), decision.inInventory, decision.needsHealth]).toEqual([expected, true, true]);
  });

  const ALWAYS = { whenToTakeOver: 'Always' };
  const controlled = unowned({ ownerReferences: [{ kind: 'Thing', name: 't', controller: true }] });

  it.each([
    ['is taken over if it matches', { live: unowned() }, SAME, 'takeOver'],
    ['is not taken over if it differs', { live: unowned() }, EDITED, 'none: NotTakenOver'],
    ['is taken over under Always though it differs', { live: unowned(), ...ALWAYS }, EDITED, 'takeOver'],
    ['is not taken over under Never', { live: unowned(), whenToTakeOver: 'Never' }, SAME, 'none: NotTakenOver'],
    ['is not taken over while the Work is suspended', { live: unowned(), ...SUSPEND }, SAME, 'none: Suspended'],
    ['is only compared under ReportDiff', { live: unowned(), ...REPORT_DIFF }, SAME, 'none'],
    ['is never taken from another Work', { live: applied({ owner: SIBLING }), ...ALWAYS }, SAME, 'none: NotOwned'],
    ['is never taken from a controller', { live: controlled, ...ALWAYS }, SAME, 'none: NotOwned'],
    [
      'is taken over even under Never if it is a Namespace that the Work has been sharing',
      { kind: Namespace, live: unowned(), whenToTakeOver: 'Never', previous: { rollout: { revision: HASH } } },
      SAME,
      'takeOver',
    ],
  ])('an object that is not ours %s', (_, observed, changes, expected) => {
    const decision = decide(observed, changes);
    expect([describeDecision(decision), decision.inInventory, decision.needsHealth]).toEqual([
      expected,
      expected === 'takeOver',
      undefined,
    ]);
  });

  it('names the manager that made the drift, and says when it is contested', () => {
    expect(decide({ live: drifted }, EDITED).inputs.changedBy).toBe('rival');
    expect(decide({ live: drifted, previous: corrected(5) }, EDITED).result.drift).toMatchObject({
      contested: true,
      differences: [{ path: '/data/k', valueInHub: 'ours', valueInMember: 'theirs' }],
    });
  });
});

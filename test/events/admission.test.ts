import { expect, it } from 'vitest';
import { ConfigMap, marked, Pod, Secret, Service } from '../../lib/api/index.ts';
import { keyText } from '../../lib/api/key.ts';
import { outlineOf } from '../../lib/core/outline.ts';
import { eventSourcesOf } from '../../lib/events/rules.ts';
import { decodeReview, timersFor } from '../../lib/events/webhook/admission.ts';
import { reviewOf, Site, site } from '../support/webhook.ts';

const sources = eventSourcesOf([outlineOf(site)], { cluster: 'edge', hub: 'hub' });
const timers = (review, now = 0) => timersFor(decodeReview(Buffer.from(JSON.stringify(review))), sources, now);

const object = (metadata = {}, rest = {}) => ({
  metadata: { namespace: 'a', name: 'shop', uid: '1', generation: 1, resourceVersion: '7', ...metadata },
  ...rest,
});
const ownedBy = (cluster = 'hub', name = 'owner') => marked({}, { reconciler: 'site', cluster, namespace: 'a', name });
const child = (rest = {}, metadata = {}) => object({ ...ownedBy(), ...metadata }, rest);
const [SELF, OWNER] = ['site/edge/a/shop', 'site/hub/a/owner'];
const ours = { options: { fieldManager: 'outrigger-site' } };
const deleting = { deletionTimestamp: '2026-01-01T00:00:00Z' };
const named = { 'example.com/site': 'blog' };

it.for([
  ['a new object', reviewOf(Site, null, object()), [SELF]],
  ['a new generation', reviewOf(Site, object(), object({ generation: 2 })), [SELF]],
  ['a new annotation', reviewOf(Site, object(), object({ annotations: { a: 'b' } })), [SELF]],
  ['a deletion', reviewOf(Site, object(), null), [SELF]],
  ['a repeated deletion', reviewOf(Site, object(deleting), null), []],
  ['a dry run', reviewOf(Site, null, object(), { dryRun: true }), []],
  ['its own status', reviewOf(Site, object(), object({}, { status: {} }), { subResource: 'status' }), []],
  ['its finalizer', reviewOf(Site, object(), object({ finalizers: ['a/b'] })), []],
  ['an edited child', reviewOf(ConfigMap, child(), child({ data: {} })), [OWNER]],
  ['a deleted child', reviewOf(ConfigMap, child(), null), [OWNER]],
  ['a child that loses its label', reviewOf(ConfigMap, child(), child({}, { labels: {} })), [OWNER]],
  ['an owner annotation without the label', reviewOf(ConfigMap, null, child({}, { labels: {} })), []],
  ['a write that changes nothing', reviewOf(ConfigMap, child(), child({}, { managedFields: [{}] })), []],
  ["an owner's write to its child", reviewOf(ConfigMap, null, child(), ours), []],
  ['a child that another owner takes', reviewOf(ConfigMap, child(), object(ownedBy('hub', 'new')), ours), [OWNER]],
  [
    'the status of a child of our own kind',
    reviewOf(Site, child(), child({ status: {} }), { ...ours, subResource: 'status' }),
    [OWNER],
  ],
  [
    'the last finalizer of such a child',
    reviewOf(Site, child({}, { ...deleting, finalizers: ['a/b'] }), child({}, deleting), ours),
    [OWNER],
  ],
  ['an owner annotation that names a third cluster', reviewOf(ConfigMap, null, object(ownedBy('other'))), []],
  ['a Secret', reviewOf(Secret, null, child()), []],
  ['a kind that nobody follows', reviewOf(Pod, null, child()), []],
  ['an object watched by label', reviewOf(Service, null, object({ labels: named })), ['site/edge/a/blog']],
  ['an object watched by annotation', reviewOf(ConfigMap, null, object({ annotations: named })), []],
  ['an object with no name yet', reviewOf(Site, null, { metadata: { namespace: 'a' } }), []],
])('sets two timers for each object to reconcile, for %s', ([, review, keys]) => {
  expect(timers(review).map(keyText)).toEqual(keys.flatMap((key) => [key, key]));
});

it('sets one timer soon and one for when the write must be stored, at times that a burst of writes shares', () => {
  const times = Array.from({ length: 1000 }, (_, step) => {
    const now = step * 60;
    const [soon, later] = timers(reviewOf(Site, null, object()), now).map(({ dueAt }) => Date.parse(dueAt));
    expect(soon - now).toSatisfy((ms) => ms >= 1000 && ms < 2000);
    expect(later - now).toSatisfy((ms) => ms >= 35_000 && ms < 66_000);
    return { soon, later };
  });
  expect(new Set(times.map(({ soon }) => soon)).size).toBeLessThanOrEqual(61);
  expect(new Set(times.map(({ later }) => later)).size).toBeLessThanOrEqual(3);
});

// The reconciler under the protocol. Each Widget has a record in an outside service, whose mood changes with no event.
import * as z from 'zod';
import { defineReconciler, defineResource, failed, failedForGood, ready, waiting } from '../../../lib/api/index.ts';

export const MOODS = ['well', 'slow', 'failing', 'throwing', 'refusing'];
export const COMPLAINT = 'The service is out of order.';
export const NAMESPACE = 'default';

export const Widget = defineResource({
  apiVersion: 'test.outrigger.dev/v1',
  kind: 'Widget',
  spec: z.object({ value: z.int(), every: z.string().optional(), at: z.number().optional() }),
  status: z.object({ of: z.string(), note: z.string(), theirs: z.int(), echo: z.int() }),
});

export const keyFor = (name) => ({ reconciler: 'widget', cluster: 'hub', namespace: NAMESPACE, name });

/** What `status.of` says once this very object and spec have been reconciled. */
export const stampOf = ({ metadata, spec }) => `${metadata.uid} ${spec.value}`;

/** `service(object, wanted)` makes or removes the record, and resolves to the service's mood. */
export function widgetReconciler({ finalizes, sharesStatus }, service?) {
  const ask = async (widget, wanted) => {
    const mood = await service(widget, wanted);
    const { every, at } = widget.spec;
    const check = { checkEvery: every, checkAt: at === undefined ? undefined : new Date(at) };
    const status = { of: stampOf(widget), note: widget.metadata.annotations?.note, echo: widget.status?.theirs };
    if (mood === 'throwing') throw new Error(COMPLAINT);
    if (mood === 'failing') return failed(COMPLAINT, { status });
    if (mood === 'refusing') return failedForGood(COMPLAINT, { reason: 'Refused', status });
    return mood === 'slow' ? waiting('Not yet.', { status }) : ready(status, check);
  };
  return defineReconciler(Widget, {
    sharesStatus,
    reconcile: (widget) => ask(widget, true),
    ...(finalizes && { finalize: (widget) => ask(widget, false) }),
  });
}

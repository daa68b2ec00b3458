// The reconciler that the protocol test runs. It keeps a record for each Widget in an external
// service. The service's mode decides the outcome, and can change without any Kubernetes event.
import * as z from 'zod';
import {
  defineController,
  defineReconciler,
  defineResource,
  failed,
  failedForGood,
  ready,
  waiting,
} from '../../../lib/api/index.ts';

export const SERVICE_MODES = ['healthy', 'slow', 'failing', 'throwing', 'refusing'];
export const SERVICE_ERROR = 'The service is out of order.';
export const NAMESPACE = 'default';
/** The label by which the controller selects Widgets. */
export const SELECTED = 'selected';

export const Widget = defineResource({
  apiVersion: 'test.outrigger.dev/v1',
  kind: 'Widget',
  spec: z.object({ value: z.int(), every: z.string().optional(), at: z.number().optional() }),
  status: z.object({ of: z.string(), note: z.string(), theirs: z.int(), echo: z.int() }),
});

export const keyFor = (name) => ({ reconciler: 'widget', cluster: 'hub', namespace: NAMESPACE, name });

/** The value of `status.of` once this very object has been reconciled with its current spec. */
export const specIdOf = ({ metadata, spec }) => `${metadata.uid} ${spec.value}`;

/** `service(object, wanted)` creates or removes the record, and resolves to the service's mode. */
export function widgetReconciler({ finalizes, sharesStatus, asController }, service?) {
  const sync = async (widget, wanted) => {
    const serviceMode = await service(widget, wanted);
    const { every, at } = widget.spec;
    const check = { checkEvery: every, checkAt: at === undefined ? undefined : new Date(at) };
    const seen = { of: specIdOf(widget), note: widget.metadata.annotations?.note, echo: widget.status?.theirs };
    const status = asController ? undefined : seen;
    if (serviceMode === 'throwing') throw new Error(SERVICE_ERROR);
    if (serviceMode === 'failing') return failed(SERVICE_ERROR, { status });
    if (serviceMode === 'refusing') return failedForGood(SERVICE_ERROR, { reason: 'Refused', status });
    return serviceMode === 'slow' ? waiting('Not yet.', { status }) : ready(status, check);
  };
  const steps = {
    reconcile: (widget) => sync(widget, true),
    ...(finalizes && { finalize: (widget) => sync(widget, false) }),
  };
  return asController
    ? defineController(Widget, { name: 'widget', select: { labels: { [SELECTED]: 'yes' } }, ...steps })
    : defineReconciler(Widget, { sharesStatus, ...steps });
}

import { Ingress, Service } from '../../../api/kinds.ts';
import type { Kube } from '../../../api/kube.ts';
import type { Kind, Live } from '../../../api/object.ts';
import { LOOPBACK } from '../../process/ports.ts';
import { type BodyOf, namespacedName, patchStatus, type StandIn } from './stand-in.ts';

interface Balanced {
  status?: { loadBalancer?: { ingress?: unknown[] } };
}

export function loadBalancers(kube: Kube): StandIn<BodyOf<typeof Service>> {
  return addresses(kube, Service, ({ spec }) => spec?.type === 'LoadBalancer');
}

export function ingresses(kube: Kube): StandIn<BodyOf<typeof Ingress>> {
  return addresses(kube, Ingress, () => true);
}

/** The addresses are loopback, so a reconciler that calls one reaches nobody else's machine. */
function addresses<Body extends Balanced>(
  kube: Kube,
  kind: Kind<Body>,
  wantsAddress: (object: Live<Body>) => boolean,
): StandIn<Body> {
  // Removing a field leaves no trace in `managedFields`. An address is given once, so that a test can take it away.
  const served = new Map<string, string>();
  return {
    kind,
    async sync(object): Promise<undefined> {
      const { metadata, status } = object;
      const key = namespacedName(metadata);
      if (!wantsAddress(object)) {
        served.delete(key);
        return;
      }
      if (served.get(key) !== metadata.uid && !status?.loadBalancer?.ingress?.length) {
        const ingress = [{ ip: LOOPBACK, hostname: `lb-${metadata.uid.slice(0, 8)}.localhost` }];
        await patchStatus(kube, kind, object, { loadBalancer: { ingress } });
      }
      served.set(key, metadata.uid);
    },
    forget: async (ref) => void served.delete(namespacedName(ref)),
  };
}

// Stands in for the cloud's controllers, which give an address to each Ingress and each Service of
// type LoadBalancer.

import { Ingress, Service } from '../../../api/kinds.ts';
import type { Kube } from '../../../api/kube.ts';
import type { Kind, Live } from '../../../api/object.ts';
import { LOOPBACK } from '../../process/ports.ts';
import { type BodyOf, namespacedName, patchStatus, type StandIn } from './stand-in.ts';

interface HasLoadBalancer {
  status?: { loadBalancer?: { ingress?: unknown[] } };
}

export function loadBalancerStandIn(kube: Kube): StandIn<BodyOf<typeof Service>> {
  return addressStandIn(kube, Service, ({ spec }) => spec?.type === 'LoadBalancer');
}

export function ingressStandIn(kube: Kube): StandIn<BodyOf<typeof Ingress>> {
  return addressStandIn(kube, Ingress, () => true);
}

/** The addresses are on loopback, so that a reconciler which calls one cannot reach another machine. */
function addressStandIn<Body extends HasLoadBalancer>(
  kube: Kube,
  kind: Kind<Body>,
  wantsAddress: (object: Live<Body>) => boolean,
): StandIn<Body> {
  // Each object gets an address only once, so that a test can remove it again. That has to be
  // remembered here, because removing a field leaves no trace in `managedFields`.
  const uidsGivenAddress = new Map<string, string>();
  return {
    kind,
    async sync(object): Promise<undefined> {
      const { metadata, status } = object;
      const key = namespacedName(metadata);
      if (!wantsAddress(object)) {
        uidsGivenAddress.delete(key);
        return;
      }
      if (uidsGivenAddress.get(key) !== metadata.uid && !status?.loadBalancer?.ingress?.length) {
        const ingress = [{ ip: LOOPBACK, hostname: `lb-${metadata.uid.slice(0, 8)}.localhost` }];
        await patchStatus(kube, kind, object, { loadBalancer: { ingress } });
      }
      uidsGivenAddress.set(key, metadata.uid);
    },
    forget: async (ref) => void uidsGivenAddress.delete(namespacedName(ref)),
  };
}

// Stands in for the pods behind an APIService, such as metrics-server's. While an APIService is
// unavailable, no namespace can be deleted. Writing its status would not help, because the API
// server probes it and overwrites the status. So the probes are really answered, by an API that has
// no resources, for as long as the Service has a ready pod.

import { createServer, type Server } from 'node:https';
import type { Socket } from 'node:net';
import { findCondition } from '../../../api/conditions.ts';
import { Pod, Service } from '../../../api/kinds.ts';
import type { Kube } from '../../../api/kube.ts';
import type { Kind, Live } from '../../../api/object.ts';
import { createLoopbackCertificate } from '../../webhook/certificate.ts';
import type { EgressGuard } from '../egress.ts';
import { type BodyOf, RETRY_MS, type StandIn } from './stand-in.ts';

interface ApiServiceBody {
  spec: { service?: { namespace: string; name: string; port?: number } };
  status?: { conditions?: { type: string; status: string }[] };
}
type LiveService = Live<BodyOf<typeof Service>>;

export const APIService: Kind<ApiServiceBody> = {
  apiVersion: 'apiregistration.k8s.io/v1',
  kind: 'APIService',
  plural: 'apiservices',
  namespaced: false,
};
const Endpoints: Kind = { apiVersion: 'v1', kind: 'Endpoints', plural: 'endpoints', namespaced: true };
const EndpointSlice: Kind = {
  apiVersion: 'discovery.k8s.io/v1',
  kind: 'EndpointSlice',
  plural: 'endpointslices',
  namespaced: true,
};

/**
 * Kubernetes refuses a loopback address in an endpoint. This one is reserved for documentation, and
 * the egress guard would refuse a connection to it.
 */
const POD_ADDRESS = '192.0.2.1';
const PERIOD_MS = 5000;

export function aggregatedApiStandIn(kube: Kube, egress: EgressGuard): StandIn<ApiServiceBody> {
  let server: Server | undefined;
  const answer = (socket: Socket): void => void server?.emit('connection', socket);
  const addresses = new Map<string, string>();
  // Makes the egress guard answer at an APIService's address, or stop. Several APIServices can
  // share an address, so all the routes are set again.
  const route = (apiService: string, address: string | undefined): void => {
    for (const each of addresses.values()) egress.answered.delete(each);
    if (address) addresses.set(apiService, address);
    else addresses.delete(apiService);
    for (const each of addresses.values()) egress.answered.set(each, answer);
  };
  return {
    kind: APIService,
    // Leaves out the APIServices that the API server manages itself, for built-in groups and for
    // CRDs.
    selector: { labelSelector: '!kube-aggregator.kubernetes.io/automanaged' },
    async sync({ metadata, spec, status }): Promise<number | undefined> {
      const service = spec.service && (await kube.get(Service, spec.service));
      if (service?.spec?.selector && service.spec.type !== 'ExternalName') {
        server ??= await createEmptyApi();
        route(metadata.name, `${service.spec.clusterIP}:${spec.service?.port ?? 443}`);
        await publishEndpoints(kube, service, await hasReadyPod(kube, service));
      } else route(metadata.name, undefined);
      if (!spec.service) return undefined;
      return findCondition(status?.conditions, 'Available')?.status === 'True' ? PERIOD_MS : RETRY_MS;
    },
    forget: async ({ name }) => route(name, undefined),
  };
}

async function hasReadyPod(kube: Kube, { metadata: { namespace }, spec }: LiveService): Promise<boolean> {
  const labelSelector = Object.entries(spec?.selector ?? {})
    .map(([key, value]) => `${key}=${value}`)
    .join();
  const pods = await kube.list(Pod, { namespace, labelSelector });
  return pods.some(({ status }) => findCondition(status?.conditions, 'Ready')?.status === 'True');
}

/**
 * Writes both an EndpointSlice, which newer API servers read, and Endpoints, which older ones read.
 * The Service owns both, so they are deleted with it.
 */
async function publishEndpoints(kube: Kube, service: LiveService, ready: boolean): Promise<void> {
  const { namespace, name, uid } = service.metadata;
  const ownerReferences = [{ apiVersion: 'v1', kind: 'Service', name, uid }];
  const ports = service.spec?.ports?.map(({ name = '', port, protocol }) => ({ name, port, protocol }));
  await kube.apply(EndpointSlice, {
    metadata: { namespace, name: `${name}-stand-in`, labels: { 'kubernetes.io/service-name': name }, ownerReferences },
    addressType: 'IPv4',
    endpoints: [{ addresses: [POD_ADDRESS], conditions: { ready } }],
    ports,
  });
  await kube.apply(Endpoints, {
    metadata: { namespace, name, ownerReferences },
    subsets: [{ [ready ? 'addresses' : 'notReadyAddresses']: [{ ip: POD_ADDRESS }], ports }],
  });
}

/**
 * A server for an API without resources. It does not listen on a port: the egress guard hands it
 * connections.
 */
async function createEmptyApi(): Promise<Server> {
  return createServer(await createLoopbackCertificate(), ({ url = '' }, response) => {
    const [, groupVersion] = /^\/apis\/([^/?]+\/[^/?]+)\/?(\?|$)/.exec(url) ?? [];
    const message = 'No container runs on the embedded stack, so this API has no resources.';
    const body = groupVersion
      ? { kind: 'APIResourceList', groupVersion, resources: [] }
      : { kind: 'Status', status: 'Failure', reason: 'NotFound', code: 404, message };
    response.writeHead(groupVersion ? 200 : 404, { 'content-type': 'application/json' });
    response.end(JSON.stringify({ apiVersion: 'v1', ...body }));
  });
}

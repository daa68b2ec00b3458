import { json } from 'node:stream/consumers';
import { describe, expect, it } from 'vitest';
import * as z from 'zod';
import {
  CustomResourceDefinition,
  crdOf,
  defineResource,
  jobTemplateSchema,
  podTemplateSchema,
} from '../../lib/api/index.ts';
import { untilServed } from '../../lib/local/cluster/crds.ts';
import { sharedCluster } from '../support/cluster/cluster.ts';
import { newNamespace } from '../support/objects.ts';

const { cluster, kube } = sharedCluster();

const strings = { type: 'object', additionalProperties: { type: 'string' } };
/** The definitions whose published form does not suit a CRD. */
const REPLACED = {
  ObjectMeta: {
    type: 'object',
    properties: {
      annotations: strings,
      // `kubectl create --dry-run` writes a null here.
      creationTimestamp: { type: 'string', nullable: true },
      finalizers: { type: 'array', items: { type: 'string' } },
      labels: strings,
      name: { type: 'string' },
      namespace: { type: 'string' },
    },
  },
  IntOrString: { 'x-kubernetes-int-or-string': true },
  // A quantity may be any number, as in `cpu: 0.5`. The pattern applies only if it is a string.
  Quantity: {
    'x-kubernetes-preserve-unknown-fields': true,
    pattern: '^[+-]?([0-9]+\\.?[0-9]*|\\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$',
  },
};
const KEPT = /^(type|format|enum|required|x-kubernetes-(list-type|list-map-keys|map-type))$/;

/** What `JobTemplateSpec` refers to, by short name, with only the keywords that a CRD can use. */
function definitionsIn(schemas) {
  const found = {};
  const visit = (node, keys = []) => {
    const reference = (node.$ref ?? node.allOf?.[0].$ref)?.split('/').at(-1);
    const result = Object.fromEntries(Object.entries(node).filter(([keyword]) => KEPT.test(keyword)));
    if (reference) {
      const name = reference.split('.').at(-1);
      found[name] ??= REPLACED[name] ?? visit(schemas[reference]);
      // The keys of a list must be required, or have a default.
      for (const key of keys.filter((each) => !found[name].required?.includes(each))) {
        found[name].properties[key].default = schemas[reference].properties[key].default;
      }
      return { $ref: name, ...result };
    }
    if (node.items) result.items = visit(node.items, node['x-kubernetes-list-map-keys']);
    if (node.additionalProperties) result.additionalProperties = visit(node.additionalProperties);
    if (node.properties) {
      result.properties = Object.fromEntries(
        Object.entries(node.properties).map(([name, each]) => [name, visit(each)]),
      );
    }
    return result;
  };
  visit({ $ref: 'io.k8s.api.batch.v1.JobTemplateSpec' });
  return found;
}

it('holds the definitions that the API server publishes', async () => {
  const { components } = await cluster.connection.send({ method: 'GET', path: '/openapi/v3/apis/batch/v1' }, json);
  const lines = Object.entries(definitionsIn(components.schemas))
    .map(([name, definition]) => `  "${name}": ${JSON.stringify(definition)}`)
    .sort();
  await expect(`{\n${lines.join(',\n')}\n}\n`).toMatchFileSnapshot('../../lib/api/templates/definitions.json');
});

describe('a resource that embeds templates', () => {
  const Runner = defineResource({
    apiVersion: 'test.outrigger.dev/v1',
    kind: 'Runner',
    spec: z.object({
      pod: podTemplateSchema.describe('The pod to run.').optional(),
      job: jobTemplateSchema.optional(),
    }),
  });
  const container = { name: 'a', image: 'a' };
  const podWith = (fields) => ({ spec: { containers: [{ ...container, ...fields }] } });
  const apply = async (spec) => {
    const crd = crdOf(Runner);
    await kube.apply(CustomResourceDefinition, crd);
    await untilServed(kube, crd.metadata.name, Runner);
    return kube.apply(Runner, { metadata: { namespace: await newNamespace(kube), name: 'a' }, spec });
  };

  it('keeps all of a valid one, as people write it', async () => {
    const pod = {
      metadata: { labels: { app: 'a' }, creationTimestamp: null },
      ...podWith({
        ports: [{ containerPort: 80, protocol: 'TCP' }],
        resources: { limits: { cpu: 0.5, memory: '1Gi' }, requests: { cpu: '100m', 'example.com/gpu': 1 } },
        readinessProbe: { httpGet: { port: 'http' } },
        livenessProbe: { tcpSocket: { port: 80 } },
      }),
    };
    const spec = { pod, job: { spec: { backoffLimit: 1, template: pod } } };
    expect(Runner.spec.parse((await apply(spec)).spec)).toEqual(spec);
    expect(crdOf(Runner).spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.pod.description).toBe(
      'The pod to run.',
    );
  });

  it.each([
    [{ pod: podWith({ imagePullPolicy: 'Sometimes' }) }, 'containers[0].imagePullPolicy: Unsupported value'],
    [{ pod: podWith({ comand: ['sh'] }) }, 'comand: field not declared in schema'],
    [{ pod: podWith({ resources: { limits: { memory: '1GB' } } }) }, 'limits.memory'],
    [{ pod: { spec: {} } }, 'spec.pod.spec.containers: Required value'],
    [{ job: { spec: { backoffLimit: '1', template: podWith({}) } } }, 'backoffLimit'],
  ])('has the API server refuse %j', async (spec, complaint) => {
    await expect(apply(spec)).rejects.toThrow(complaint);
  });
});

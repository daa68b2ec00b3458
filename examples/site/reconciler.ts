import { ConfigMap, defineReconciler, defineResource, ready } from 'outrigger-k8s';
import * as z from 'zod';

export const Site = defineResource({
  apiVersion: 'example.com/v1',
  kind: 'Site',
  spec: z.object({ html: z.string().describe('The page to serve.') }),
  status: z.object({ bytes: z.int() }),
});

export default defineReconciler(Site, {
  owns: [ConfigMap],
  async reconcile(site, { children }) {
    await children.apply(ConfigMap, { name: site.metadata.name, data: { 'index.html': site.spec.html } });
    return ready({ bytes: Buffer.byteLength(site.spec.html) });
  },
});

// Takes the place of `kube/auth/plugins.ts` in every bundle. Neither a function nor the forwarder's
// pod has a credential plugin's program to run, and the real module would bring in
// `@kubernetes/client-node`, which is several times the size of a function.
import type * as real from '../../../kube/auth/plugins.ts';
import { NO_PLUGINS } from '../../../kube/auth/static-credentials.ts';

/** `implements` has the compiler check that every public member of the real class is here. */
export class PluginCredentials implements Pick<real.PluginCredentials, keyof real.PluginCredentials> {
  of(): never {
    throw new Error(`Its kubeconfig ${NO_PLUGINS}`);
  }
}

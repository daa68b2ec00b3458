import metadata from '../../package.json' with { type: 'json' };

/** The version of this package. */
export const VERSION: string = metadata.version;

/** The oldest Kubernetes that Outrigger supports. CI runs the demo on it. */
export const OLDEST_KUBERNETES = '1.30';

/** Takes a version as EKS or an API server gives it, such as `1.31` or `v1.31.2-eks-7f9249a`. */
export function isSupportedKubernetes(version: string): boolean {
  return version.replace(/^v/, '').localeCompare(OLDEST_KUBERNETES, 'en', { numeric: true }) >= 0;
}

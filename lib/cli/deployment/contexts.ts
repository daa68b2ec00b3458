/** An EKS cluster. The commands that know a deployment only by its stack do not know the account. */
interface EksName {
  name: string;
  region: string;
  account?: string;
}

/** Whether a kubeconfig's context is named after the cluster, or is as `aws eks update-kubeconfig` names it. */
export function isContextOf(context: string, cluster: string, eks: EksName | undefined): boolean {
  if (context === cluster) return true;
  const [, region, account, name] = /^arn:[^:]+:eks:([^:]+):(\d+):cluster\/(.+)$/.exec(context) ?? [];
  return eks !== undefined && region === eks.region && name === eks.name && account === (eks.account ?? account);
}

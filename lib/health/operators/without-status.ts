/**
 * Kinds that only configure an operator, and that may get no status when all is well. By API group,
 * with the kinds separated by spaces, or `*` for all of them. If such an object does have a status,
 * the conventions still read it.
 */
export const WITHOUT_STATUS: Readonly<Record<string, string>> = {
  '*.crossplane.io':
    'ProviderConfig ClusterProviderConfig ProviderConfigUsage Composition CompositionRevision EnvironmentConfig ' +
    'DeploymentRuntimeConfig ControllerConfig ImageConfig StoreConfig',
  '*.upbound.io': 'ProviderConfig ClusterProviderConfig ProviderConfigUsage StoreConfig',
  'argoproj.io':
    'AppProject AnalysisTemplate ClusterAnalysisTemplate WorkflowTemplate ClusterWorkflowTemplate CronWorkflow ' +
    'WorkflowEventBinding',
  'cilium.io': 'CiliumNetworkPolicy CiliumClusterwideNetworkPolicy CiliumCIDRGroup CiliumEnvoyConfig',
  'configuration.konghq.com': 'KongPlugin KongClusterPlugin KongIngress',
  'crd.k8s.amazonaws.com': 'ENIConfig',
  'crd.projectcalico.org': '*',
  'eks.amazonaws.com': 'IngressClassParams',
  'elbv2.k8s.aws': 'IngressClassParams',
  'flagger.app': 'MetricTemplate AlertProvider',
  'gateway.envoyproxy.io': 'EnvoyProxy',
  'gateway.k8s.aws': 'LoadBalancerConfiguration TargetGroupConfiguration ListenerRuleConfiguration',
  'gateway.networking.k8s.io': 'ReferenceGrant',
  'generators.external-secrets.io': '*',
  'k8s.cni.cncf.io': 'NetworkAttachmentDefinition',
  'karpenter.sh': 'Provisioner',
  'keda.sh': 'TriggerAuthentication ClusterTriggerAuthentication',
  'kyverno.io': 'PolicyException',
  'linkerd.io': 'ServiceProfile',
  'metallb.io': 'IPAddressPool L2Advertisement BGPAdvertisement BGPPeer',
  'monitoring.coreos.com': 'ServiceMonitor PodMonitor PrometheusRule Probe ScrapeConfig AlertmanagerConfig',
  'notification.toolkit.fluxcd.io': 'Alert Provider',
  'opentelemetry.io': 'Instrumentation',
  'policy.linkerd.io': 'Server ServerAuthorization AuthorizationPolicy MeshTLSAuthentication NetworkAuthentication',
  'postgresql.cnpg.io': 'ImageCatalog ClusterImageCatalog',
  'projectcalico.org': 'NetworkPolicy GlobalNetworkPolicy NetworkSet GlobalNetworkSet',
  'secrets-store.csi.x-k8s.io': 'SecretProviderClass',
  'snapshot.storage.k8s.io': 'VolumeSnapshotClass',
  'tekton.dev': 'Task ClusterTask Pipeline StepAction',
  'traefik.containo.us': '*',
  'traefik.io': '*',
  'velero.io': 'VolumeSnapshotLocation',
  'vpcresources.k8s.aws': 'SecurityGroupPolicy',
};

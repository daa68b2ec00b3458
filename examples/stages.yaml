# The part of a binding that `outrigger bind --from` does not get from flags.
apiVersion: outrigger.dev/v1alpha1
kind: ResourceBinding
spec:
  clusters: [edge-1, edge-2]
  template:
    serviceAccountName: installer
    targetNamespace: shop
    createNamespace: true
  rollout:
    onFailure: Rollback
    stages:
      - name: canary
        clusters: [edge-1]
        soak: 20s
        alarms: [shop-5xx]
      - name: prod
        approval: Manual

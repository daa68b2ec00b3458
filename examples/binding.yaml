# First apply deployer.yaml in each of the three clusters. Then apply this in the hub.
apiVersion: outrigger.dev/v1alpha1
kind: ResourceBinding
metadata:
  name: shop
spec:
  clusters: [hub, edge-1, edge-2]
  substitute: true
  template:
    serviceAccountName: deployer
    applyStrategy: { whenToApply: IfNotDrifted }
    manifests:
      - apiVersion: v1
        kind: ConfigMap
        metadata: { name: shop }
        data: { greeting: "hello from ${cluster.name}" }
      - apiVersion: apps/v1
        kind: Deployment
        metadata: { name: shop }
        spec:
          replicas: 2
          selector:
            matchLabels: { app: shop }
          template:
            metadata:
              labels: { app: shop }
            spec:
              containers:
                - name: shop
                  image: registry.k8s.io/pause:3.10

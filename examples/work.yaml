# Apply deployer.yaml first, and delete it last: a Work needs its service account's permissions to
# delete its objects.
apiVersion: outrigger.dev/v1alpha1
kind: Work
metadata:
  name: web
spec:
  serviceAccountName: deployer
  manifests:
    - apiVersion: v1
      kind: ConfigMap
      metadata: { name: web }
      data: { greeting: hello }
    - apiVersion: apps/v1
      kind: Deployment
      metadata: { name: web }
      spec:
        replicas: 2
        selector:
          matchLabels: { app: web }
        template:
          metadata:
            labels: { app: web }
          spec:
            containers:
              - name: web
                image: registry.k8s.io/pause:3.10

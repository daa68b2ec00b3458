# The account needs rights before it can apply anything. It does not have to exist.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: deployer
rules:
  - apiGroups: ["", apps]
    resources: [configmaps, deployments]
    verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: deployer
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: deployer }
subjects:
  - { kind: ServiceAccount, name: deployer }
---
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

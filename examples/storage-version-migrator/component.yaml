# The Kubernetes storage version migrator. It rewrites every object of the resource that a StorageVersionMigration
# names, so that etcd holds them in the present storage version. Apply installer.yaml first.
apiVersion: outrigger.dev/v1alpha1
kind: Component
metadata:
  namespace: add-ons
  name: storage-version-migrator
spec:
  version: v0.0.5
  serviceAccountName: installer
  manifests:
    - apiVersion: v1
      kind: Namespace
      metadata:
        name: storage-version-migrator
        labels: { pod-security.kubernetes.io/enforce: restricted }

    - apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata:
        name: storageversionmigrations.migration.k8s.io
        # The API server requires this annotation on every CRD whose group is under k8s.io.
        annotations: { api-approved.kubernetes.io: "https://github.com/kubernetes/community/pull/2524" }
      spec:
        group: migration.k8s.io
        scope: Cluster
        names: { kind: StorageVersionMigration, plural: storageversionmigrations }
        versions:
          - name: v1alpha1
            served: true
            storage: true
            subresources: { status: {} }
            additionalPrinterColumns:
              - { name: Resource, type: string, jsonPath: .spec.resource.resource }
              - { name: State, type: string, jsonPath: '.status.conditions[?(@.status=="True")].type' }
            schema:
              openAPIV3Schema:
                type: object
                description: Asks for every object of one resource to be stored anew.
                required: [spec]
                properties:
                  spec:
                    type: object
                    required: [resource]
                    properties:
                      resource:
                        type: object
                        description: What to rewrite. The core group is the empty string.
                        required: [version, resource]
                        properties:
                          group: { type: string }
                          version: { type: string }
                          resource: { type: string }
                      continueToken: { type: string, description: The migrator keeps its place here. }
                  status: { type: object, x-kubernetes-preserve-unknown-fields: true }

    - apiVersion: v1
      kind: ServiceAccount
      metadata: { namespace: storage-version-migrator, name: migrator }

    # A narrower role would not do: to rewrite a role or a role binding, the migrator must itself
    # have every permission that it grants.
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRoleBinding
      metadata: { name: storage-version-migrator }
      roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin }
      subjects:
        - { kind: ServiceAccount, namespace: storage-version-migrator, name: migrator }

    - apiVersion: apps/v1
      kind: Deployment
      metadata: { namespace: storage-version-migrator, name: migrator }
      spec:
        replicas: 1
        selector:
          matchLabels: { app.kubernetes.io/name: storage-version-migrator }
        template:
          metadata:
            labels: { app.kubernetes.io/name: storage-version-migrator }
          spec:
            serviceAccountName: migrator
            securityContext:
              runAsNonRoot: true
              runAsUser: 65534
              seccompProfile: { type: RuntimeDefault }
            containers:
              - name: migrator
                image: registry.k8s.io/storage-migrator/storage-version-migration-migrator:v0.0.5
                command: [/migrator, --logtostderr]
                resources:
                  requests: { cpu: 10m, memory: 128Mi }
                securityContext:
                  allowPrivilegeEscalation: false
                  capabilities: { drop: [ALL] }

# The Component's own namespace, and the permissions of its service account. Both are outside the
# add-on's namespace, so that they survive if it is deleted. Apply this first, and delete it last.
apiVersion: v1
kind: Namespace
metadata:
  name: add-ons
---
# The migrator needs cluster-admin, and an account can only grant permissions that it has itself.
# So whoever may create a Component or a Work in add-ons is an administrator of this cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: add-on-installer
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin }
subjects:
  - { kind: ServiceAccount, namespace: add-ons, name: installer }

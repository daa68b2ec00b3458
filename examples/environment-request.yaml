# This service account creates the Jobs, and their pods run as it, so it has to exist. Delete the
# request before the account and its role, because releasing the environment needs them.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: provisioner
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: provisioner
rules:
  - { apiGroups: [batch], resources: [jobs], verbs: [get, create, delete] }
  - { apiGroups: [""], resources: [pods], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: provisioner
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: provisioner }
subjects:
  - { kind: ServiceAccount, name: provisioner }
---
# The embedded stack runs no containers. Its stand-in kubelet reports each Job as a success, unless
# an argument that begins with "stand-in:" says otherwise.
apiVersion: outrigger.dev/v1alpha1
kind: EnvironmentRequest
metadata:
  name: nightly
spec:
  serviceAccountName: provisioner
  timeout: 5m
  ttl: 2h
  providers:
    - name: device
      image: busybox:1.37
      command: [sh, -c]
      args:
        - echo '{"conclusion":"Successful","description":"Reserved board 12."}' > /dev/termination-log
      release:
        args: ['echo "Gave back what $OUTRIGGER_REQUEST_UID held." > /dev/termination-log']
    - name: runner
      image: busybox:1.37
      command: [sh, -c]
      args: [sleep 1, "stand-in:after=1s"]
    - name: logs
      image: busybox:1.37
      command: [sh, -c]
      env:
        - { name: AREA, value: nightly }
      args: ['echo "Made the log area $AREA." > /dev/termination-log']
      release:
        args: ['echo "Archived $AREA."']

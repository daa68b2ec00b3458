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
# Reserves a board, and then starts a test runner that needs the board's address. It runs under the
# "restricted" Pod Security level and a CPU quota. The echoes stand in for a lab's own tools.
#
# The embedded stack runs no containers. Its stand-in kubelet reports each Job as a success, with the
# termination message in an argument that begins with "stand-in:". A real shell ignores that argument.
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
        - echo '{"description":"Reserved board 12.","outputs":{"board":"12","address":"10.0.7.12"}}' > /dev/termination-log
        - 'stand-in:message={"description":"Reserved board 12.","outputs":{"board":"12","address":"10.0.7.12"}}'
      envFrom:
        - secretRef: { name: lab-credentials, optional: true }
      resources: &resources
        requests: { cpu: 50m, memory: 32Mi }
        limits: { cpu: 100m, memory: 32Mi }
      securityContext: &restricted
        runAsNonRoot: true
        runAsUser: 65534 # Leave this out on OpenShift, which chooses the user itself.
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL] }
        seccompProfile: { type: RuntimeDefault }
      release:
        args: ['echo "Gave back board $OUTRIGGER_INPUT_DEVICE_BOARD." > /dev/termination-log']
    - name: runner
      after: [device]
      image: busybox:1.37
      command: [sh, -c]
      args:
        - echo "device=$DEVICE_URL" > /work/runner.conf && echo "Started a runner for $DEVICE_URL." > /dev/termination-log
      env:
        - { name: DEVICE_URL, value: "ssh://$(OUTRIGGER_INPUT_DEVICE_ADDRESS)" }
      resources: *resources
      securityContext: *restricted
      volumeMounts:
        - { name: work, mountPath: /work }
      pod:
        labels: { app.kubernetes.io/name: runner }
        nodeSelector: { kubernetes.io/os: linux }
        volumes:
          - { name: work, emptyDir: {} }
      release:
        args: ['echo "Stopped the runner for $DEVICE_URL." > /dev/termination-log']

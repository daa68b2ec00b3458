# Upgrades a server's BIOS, and powers the server on again whatever happens. Start a worker, then run it:
#   outrigger worker --kind power --kind firmware --kind inventory -- sh examples/operation/step.sh &
#   outrigger run -f examples/operation/operation.yaml
apiVersion: outrigger.dev/v1alpha1
kind: Operation
metadata:
  name: upgrade-server3
spec:
  target: rack7-server3
  steps:
    - name: power-off
      kind: power
      parameters: { state: "off" }
      timeout: 2m
      retries: 2
    # A retry follows the task that the first attempt started, and does not upload the image again.
    - name: bios
      kind: firmware
      parameters: { component: bios, version: 2.19.1 }
      timeout: 30m
      retries: 1
      backoff: 1s
    - name: power-on
      kind: power
      parameters: { state: "on" }
      timeout: 2m
      retries: 5
      always: true
    - name: inventory
      kind: inventory
      timeout: 5m

apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  colour: red
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    example.com/reload: settings
spec:
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
    spec:
      containers:
        - name: web
          image: nginx:1.29
          envFrom: [{ configMapRef: { name: settings } }]

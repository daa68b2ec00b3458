apiVersion: example.com/v1
kind: Site
metadata:
  name: hello
spec:
  html: <h1>Hello</h1>

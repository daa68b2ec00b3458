apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  annotations:
    example.com/follow: shop:stable
spec:
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
    spec:
      containers:
        - name: shop
          image: 111111111111.dkr.ecr.eu-west-1.amazonaws.com/shop:stable

image: registry.example.com/shop:1
migrationImage: registry.example.com/shop-migrations:1
replicas: 2
greeting: hello
# If this is set, the chart has a Secret.
password: ""

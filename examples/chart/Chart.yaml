apiVersion: v2
name: shop
description: A small app with a migration, for trying `outrigger bind`.
version: 1.0.0

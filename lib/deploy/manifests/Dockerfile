# Outrigger's forwarder. `outrigger image DIR` writes this file and forwarder.mjs to DIR.
ARG BASE=node:24-alpine
FROM ${BASE}
COPY forwarder.mjs /app/forwarder.mjs
USER 1000:1000
ENTRYPOINT ["node", "/app/forwarder.mjs"]

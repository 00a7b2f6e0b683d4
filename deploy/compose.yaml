# A server and two nodes on one Docker host. From the repository's root:
#   fedward deploy init server node-1 node-2
#   FEDWARD_USER="$(id -u):$(id -g)" docker compose -f deploy/compose.yaml up --build --detach
#   docker compose -f deploy/compose.yaml exec server fedward deploy run /etc/fedward/server
# For nodes elsewhere, give `init` the host's public name and publish ports 9092 and 9093.
name: fedward

x-machine: &machine
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  user: ${FEDWARD_USER:-1000:1000}
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  server:
    <<: *machine
    command: [deploy, server, /etc/fedward/server]
    volumes:
      - ../deployment/server:/etc/fedward/server:ro
      - runs:/var/lib/fedward

  node-1:
    <<: *machine
    command: [deploy, node, /etc/fedward/node]
    volumes:
      - ../deployment/nodes/node-1:/etc/fedward/node:ro

  node-2:
    <<: *machine
    command: [deploy, node, /etc/fedward/node]
    volumes:
      - ../deployment/nodes/node-2:/etc/fedward/node:ro

volumes:
  runs:

# A trial consortium on one machine: three parties, a coordinator and a Ray cluster.
# docs/clusters.md has the commands.
name: veilcluster

x-role: &role
  image: veilcluster
  pull_policy: never
  user: ${VEIL_USER:?set it to the output of id -u}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-on-ray: &on-ray
  <<: *role
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?make one with openssl rand -hex 32}
  shm_size: 1200m
  restart: unless-stopped
  networks: [ray]

x-party: &party
  <<: *role
  command: [party, study.toml, --out, results]
  depends_on: [gateway]
  networks: [sites]

services:
  setup:
    <<: *role
    profiles: [setup]
    entrypoint: [sh, /setup.sh]
    volumes: ["./trial:/work", "./setup.sh:/setup.sh:ro"]
    network_mode: none

  ray-head:
    <<: *on-ray
    command: [ray, head, "ray-head:6379", --cpus, "${RAY_CPUS:-2}"]

  ray-worker:
    <<: *on-ray
    command: [ray, worker, "ray-head:6379", --cpus, "${RAY_CPUS:-2}"]
    depends_on: [ray-head]

  coordinator:
    <<: *on-ray
    command: [coordinator, --listen, "0.0.0.0:8443", --ray, "ray-head:6379"]
    volumes: ["./trial/coordinator:/work"]
    depends_on: [ray-head, ray-worker]

  gateway:
    <<: *role
    entrypoint: [python, /gateway.py, coordinator, "8443"]
    volumes: ["./gateway.py:/gateway.py:ro"]
    depends_on: [coordinator]
    restart: unless-stopped
    networks: [ray, sites]

  north:
    <<: *party
    volumes: ["./trial/north:/work"]

  south:
    <<: *party
    volumes: ["./trial/south:/work"]

  west:
    <<: *party
    volumes: ["./trial/west:/work"]

networks:
  ray:
    internal: true
  sites:
    internal: true

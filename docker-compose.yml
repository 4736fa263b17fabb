# A whole study on three simulated homes: `docker compose up`, then http://127.0.0.1:8501.
# docs/containers.md explains it, and deploy/home.yml is for a real home.
name: wattshed

x-service: &service
  image: wattshed
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  environment:
    WATTSHED_LOG: json
  logging:
    driver: local # rotates, which the default does not

x-client: &client
  <<: *service
  depends_on:
    relay:
      condition: service_healthy

x-site: &site
  <<: *client
  healthcheck:
    test: [CMD-SHELL, "find /data/site/alive -mmin -3 | grep -q ."]
    start_period: 2m

services:
  relay:
    <<: *service
    build: . # once, for all
    command: [sh, /opt/wattshed/deploy/relay.sh]
    volumes: ["relay:/data", "analyst-key:/key"]
    networks: [analyst, site-1, site-2, site-3]
    sysctls:
      net.ipv4.ip_forward: 0 # it is on every site's network, and must not join them up
    healthcheck:
      test: [CMD, wattshed, relay, check, /data/relay]
      start_period: 1m

  orchestrator:
    <<: *client
    command: [sh, /opt/wattshed/deploy/orchestrator.sh]
    restart: on-failure # it ends with the study
    volumes:
      - analyst:/data
      - studies:/studies
      - analyst-key:/key:ro
      - invitation-1:/invitations/site-1
      - invitation-2:/invitations/site-2
      - invitation-3:/invitations/site-3
    networks: [analyst]
    healthcheck:
      test: [CMD, wattshed, study, status, /studies/demo]
      interval: 1m
      start_period: 2m

  dashboard:
    <<: *service
    command: [sh, /opt/wattshed/deploy/dashboard.sh, /studies/demo/study.json]
    volumes: ["studies:/studies:ro"]
    networks: [dashboard]
    ports: ["127.0.0.1:8501:8501"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:8501/_stcore/health")
      start_period: 2m

  site-1:
    <<: *site
    command: [sh, /opt/wattshed/deploy/simulated-site.sh, "1"]
    volumes: ["site-1:/data", "invitation-1:/invitation:ro"]
    networks: [site-1]

  site-2:
    <<: *site
    command: [sh, /opt/wattshed/deploy/simulated-site.sh, "2"]
    volumes: ["site-2:/data", "invitation-2:/invitation:ro"]
    networks: [site-2]

  site-3:
    <<: *site
    command: [sh, /opt/wattshed/deploy/simulated-site.sh, "3"]
    volumes: ["site-3:/data", "invitation-3:/invitation:ro"]
    networks: [site-3]

networks:
  analyst: { internal: true }
  site-1: { internal: true }
  site-2: { internal: true }
  site-3: { internal: true }
  dashboard: # an internal network cannot publish a port

volumes:
  relay:
  analyst:
  studies:
  site-1:
  site-2:
  site-3:
  # Each of these hands one secret from one service to one other.
  analyst-key:
  invitation-1:
  invitation-2:
  invitation-3:

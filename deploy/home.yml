# One real home: a site, and its dashboard, whose log has the link. See docs/containers.md.
name: wattshed-home

x-service: &service
  image: wattshed
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging:
    driver: local # rotates, which the default does not

services:
  site:
    <<: *service
    build: .. # once, for both
    command:
      - sh
      - /opt/wattshed/deploy/home-site.sh
      - ${WATTSHED_TIMEZONE:?name your time zone, such as Europe/London}
    volumes:
      - site:/data
      - ${WATTSHED_METER_FILES:?name the folder of your meter files}:/meter-files:ro
    networks: [site]
    healthcheck:
      test: [CMD-SHELL, "find /data/site/alive -mmin -3 | grep -q ."]
      start_period: 2m

  dashboard:
    <<: *service
    command: [sh, /opt/wattshed/deploy/dashboard.sh, /data/site/site.json]
    volumes: ["site:/data"] # writable, as the owner decides on requests there
    networks: [dashboard]
    ports: ["127.0.0.1:8501:8501"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:8501/_stcore/health")
      start_period: 2m

networks:
  site:
  dashboard:

volumes:
  site:

# opserve, Prometheus and Grafana on one host. From the top of the checkout:
#
#   docker compose -f deploy/compose.yaml up --build
#
# That uses NVIDIA's GPUs. Put `--profile dri` before `up` for other GPUs, or `--profile cpu`.
name: opserve

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

x-build: &build
  context: ..
  dockerfile: deploy/Dockerfile
  target: opserve

x-opserve: &opserve
  <<: *confined
  build: *build
  # Calls are neither encrypted nor authenticated, so every port is published on loopback only.
  command: [--insecure, --require-gpu]
  ports: ["127.0.0.1:8001:8001", "127.0.0.1:8002:8002"]
  networks:
    default:
      aliases: [opserve]
  read_only: true
  tmpfs: [/tmp]
  stop_grace_period: 30s # Longer than the server's --grace-period.

services:
  opserve-nvidia:
    <<: *opserve
    profiles: [nvidia]
    deploy:
      resources:
        reservations:
          devices:
            # These replace the image's NVIDIA_DRIVER_CAPABILITIES. OpenGL ES needs `graphics`.
            - { driver: nvidia, count: all, capabilities: [gpu, compute, graphics, utility] }

  opserve-dri:
    <<: *opserve
    profiles: [dri]
    build:
      <<: *build
      target: opserve-mesa
    devices: [/dev/dri]
    # The host's group for /dev/dri/renderD128. Without it, the user keeps only its own.
    group_add: ["${RENDER_GID:-65532}"]

  opserve-cpu:
    <<: *opserve
    profiles: [cpu]
    command: [--insecure, --backend=cpu]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./monitoring/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./monitoring/grafana/datasources.yaml:/etc/grafana/provisioning/datasources/opserve.yaml:ro
      - ./monitoring/grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/opserve.yaml:ro
      - ./monitoring/grafana/opserve.json:/etc/grafana/dashboards/opserve.json:ro
    environment:
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/opserve.json
      # Anyone on this host may look, and there is no account with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      # No usage reports, update checks or downloads.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"

volumes:
  prometheus:

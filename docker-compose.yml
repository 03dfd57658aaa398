# nginx in front of two replicas on Postgres. Copy .env.example to .env first; docs/deployment.md has the rest.
name: errand

x-replica: &replica
  image: errand
  pull_policy: never
  env_file: .env
  environment:
    ERRAND_HOST: 0.0.0.0
    ERRAND_PORT: 8000
    DATABASE_URL: postgres://errand@postgres/errand
    # Apart from the URL, where some characters would need escaping.
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env, for instance from `openssl rand -hex 32`}
  volumes:
    # For errand.toml, if there is one. Docker would make a folder in place of a single file that is missing.
    - .:/project:ro
  depends_on:
    postgres:
      condition: service_healthy
  # Longer than ERRAND_SHUTDOWN_SECS and the handover after it.
  stop_grace_period: 40s
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  nginx:
    image: nginx:1.28-alpine
    ports:
      - ${ERRAND_PUBLISH:-127.0.0.1:8080}:8080
    volumes:
      - ./deploy/nginx:/etc/nginx/errand:ro
    command: [nginx, -c, /etc/nginx/errand/nginx.conf, -g, daemon off;]
    depends_on:
      errand-1:
        condition: service_healthy
      errand-2:
        condition: service_healthy
    restart: unless-stopped

  # Two services rather than one of two replicas, so that they can be restarted in turn.
  errand-1:
    <<: *replica
    build: .
  errand-2: *replica

  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: errand
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that sets the database up listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, errand]
      interval: 2s
      retries: 30
    restart: unless-stopped

  ollama:
    image: ollama/ollama
    profiles: [ollama]
    volumes:
      - ollama:/root/.ollama
    restart: unless-stopped

volumes:
  postgres:
  ollama:

# docker compose up                     the API on http://localhost:8000, a worker and PostgreSQL
# docker compose up --scale worker=3    three workers, which also share one large job

x-mklserve: &mklserve
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  environment:
    MKLSERVE_DATABASE_URL: postgresql://mklserve@postgres:5432/mklserve
    PGPASSWORD: ${POSTGRES_PASSWORD:-mklserve} # Outside the URL, where @, / and % would need escapes.
    MKLSERVE_DATA_DIR: /data
    MKLSERVE_API_KEY: ${MKLSERVE_API_KEY:-}
    MKLSERVE_PREDICT_KEY: ${MKLSERVE_PREDICT_KEY:-}
    # Safe only because the port below is published on loopback. Set a key before changing that.
    MKLSERVE_ALLOW_OPEN_ACCESS: "true"
    MKLSERVE_ALLOWED_HOSTS: api,${MKLSERVE_ALLOWED_HOSTS:-}
    # From the shell or from .env. An empty one keeps its default.
    MKLSERVE_STORAGE_URL: ${MKLSERVE_STORAGE_URL:-}
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_DEFAULT_REGION:
    AWS_ENDPOINT_URL:
    MKLSERVE_MAX_UPLOAD_MB: ${MKLSERVE_MAX_UPLOAD_MB:-}
    MKLSERVE_MAX_JSON_MB: ${MKLSERVE_MAX_JSON_MB:-}
    MKLSERVE_MAX_UNPACKED_MB: ${MKLSERVE_MAX_UNPACKED_MB:-}
    MKLSERVE_MAX_ROWS: ${MKLSERVE_MAX_ROWS:-}
    MKLSERVE_MAX_COLUMNS: ${MKLSERVE_MAX_COLUMNS:-}
    MKLSERVE_MAX_CELLS: ${MKLSERVE_MAX_CELLS:-}
    MKLSERVE_MAX_CLASSES: ${MKLSERVE_MAX_CLASSES:-}
    MKLSERVE_MAX_KERNELS: ${MKLSERVE_MAX_KERNELS:-}
    MKLSERVE_MAX_GRID: ${MKLSERVE_MAX_GRID:-}
    MKLSERVE_MAX_FITS: ${MKLSERVE_MAX_FITS:-}
    MKLSERVE_MAX_QUEUE: ${MKLSERVE_MAX_QUEUE:-}
    MKLSERVE_BODY_TIMEOUT_SECONDS: ${MKLSERVE_BODY_TIMEOUT_SECONDS:-}
    MKLSERVE_JOB_TIMEOUT_SECONDS: ${MKLSERVE_JOB_TIMEOUT_SECONDS:-}
    MKLSERVE_WORKER_TIMEOUT_SECONDS: ${MKLSERVE_WORKER_TIMEOUT_SECONDS:-}
    MKLSERVE_SWEEP_AFTER_SECONDS: ${MKLSERVE_SWEEP_AFTER_SECONDS:-}
    MKLSERVE_MEMORY_LIMIT_MB: ${MKLSERVE_MEMORY_LIMIT_MB:-}
    MKLSERVE_KERNEL_MEMORY_MB: ${MKLSERVE_KERNEL_MEMORY_MB:-}
    MKLSERVE_MODEL_CACHE_MB: ${MKLSERVE_MODEL_CACHE_MB:-}
    MKLSERVE_LOG_LEVEL: ${MKLSERVE_LOG_LEVEL:-}
    MKLSERVE_LOG_FORMAT: ${MKLSERVE_LOG_FORMAT:-}
  volumes:
    - files:/data
  depends_on:
    postgres:
      condition: service_healthy

services:
  api:
    <<: *mklserve
    command: ["mklserve", "serve", "--host", "0.0.0.0", "--port", "8000", "--no-worker"]
    ports:
      - "127.0.0.1:8000:8000"
    healthcheck:
      test: ["CMD", "mklserve", "serve", "--check"]
      interval: 10s
      timeout: 5s
      start_period: 60s

  worker:
    <<: *mklserve
    command: ["mklserve", "worker"]
    healthcheck:
      test: ["CMD", "mklserve", "worker", "--check"]
      interval: 30s
      timeout: 20s
      start_period: 60s

  postgres:
    image: postgres:15.14-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: mklserve
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-mklserve}
      POSTGRES_DB: mklserve
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "mklserve"]
      interval: 2s
      timeout: 3s
      retries: 30

volumes:
  files:
  database:

FROM python:3.11.14-slim-bookworm AS build
RUN python -m venv /opt/mklserve
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY app ./app
RUN /opt/mklserve/bin/pip install --no-cache-dir --constraint constraints.txt '.[hdf5,s3]'

FROM python:3.11.14-slim-bookworm
RUN useradd --system --uid 10001 --create-home mklserve \
    && install -d -o mklserve /data /var/cache/mklserve
COPY --from=build /opt/mklserve /opt/mklserve
ENV PATH=/opt/mklserve/bin:$PATH \
    MKLSERVE_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/var/cache/mklserve
USER 10001
WORKDIR /data
# Compiles for this processor. On another model the first start compiles again.
RUN python -m mklserve.service.warmup
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health', timeout=4)"]
# Listening on every address needs MKLSERVE_API_KEY, or MKLSERVE_ALLOW_OPEN_ACCESS=true.
CMD ["mklserve", "serve", "--host", "0.0.0.0"]

FROM python:3.11.14-slim-bookworm AS build
RUN python -m venv /opt/mklserve
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY app ./app
RUN /opt/mklserve/bin/pip install --no-cache-dir --constraint constraints.txt '.[hdf5,s3]'
# What never runs here: pip, the libraries' own tests and C++ sources, Arrow's network services,
# Swagger's editor, and the descriptions of the AWS services that S3 does not need.
RUN /opt/mklserve/bin/pip uninstall --yes pip setuptools \
    && cd /opt/mklserve/lib/python3*/site-packages \
    && find . -type d -name tests -prune -exec rm -r {} + \
    && rm -r pyarrow/include pyarrow/src pyarrow/*flight* \
        pyarrow/libarrow_s3.* pyarrow/libarrow_gcs.* pyarrow/libarrow_azure.* \
        swagger_ui/static/swagger-editor* \
    && find botocore/data -mindepth 1 -maxdepth 1 -type d \
        ! -name s3 ! -name sts ! -name 'sso*' ! -name signin -exec rm -r {} +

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
    CMD ["mklserve", "serve", "--check"]
# Listening on every address needs MKLSERVE_API_KEY, or MKLSERVE_ALLOW_OPEN_ACCESS=true.
CMD ["mklserve", "serve", "--host", "0.0.0.0"]

# For the standbys profile of compose.yaml.
FROM debian:bookworm-slim AS etcd
RUN apt-get update && apt-get install -y --no-install-recommends etcd-server \
    && install -d -m 700 -o etcd /data
USER etcd
ENTRYPOINT ["etcd"]

FROM python:3.13 AS build
COPY . /source
RUN python -m venv /opt/asyncmr && /opt/asyncmr/bin/pip install --no-cache-dir /source

FROM python:3.13-slim
COPY --from=build /opt/asyncmr /opt/asyncmr
RUN useradd --uid 10001 --create-home asyncmr && install -d -o asyncmr /data
ENV PATH=/opt/asyncmr/bin:$PATH
USER 10001
ENTRYPOINT ["asyncmr"]
CMD ["--help"]

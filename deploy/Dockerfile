# From the repository's root: docker build --file deploy/Dockerfile --tag tabletide:0.1.0 .

# Both stages are on one Debian, since the programs link to its C library and OpenSSL.
FROM rust:1.95.0-slim-bookworm AS build
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        build-essential libssl-dev pkg-config python3-venv zlib1g-dev \
    && python3 -m venv /opt/build
ENV PATH=/opt/build/bin:$PATH
WORKDIR /source
COPY . .
# pip brings maturin, and protoc inside grpcio-tools.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    pip wheel --no-deps --wheel-dir /wheels .

FROM python:3.11.13-slim-bookworm
RUN apt-get update \
    && apt-get upgrade --yes \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 tini zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/tabletide tabletide
RUN --mount=type=bind,from=build,source=/wheels,target=/wheels \
    pip install --no-cache-dir /wheels/*.whl

# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/tabletide
EXPOSE 2457 2458
# tini reaps the processes that functions leave behind, and signals only the server.
ENTRYPOINT ["tini", "--", "tdkserver"]
CMD ["--help"]

# The bases must be of one Debian release, since the programs that are copied link against its C library.
ARG RUST_IMAGE=docker.io/library/rust:1.95-slim-bookworm
ARG NODE_IMAGE=docker.io/library/node:22-bookworm-slim
ARG RUNTIME_IMAGE=docker.io/library/debian:bookworm-slim

FROM ${RUST_IMAGE} AS build
# For a quicker build of a slower binary: --build-arg LTO=off --build-arg CODEGEN_UNITS=16 --build-arg OPT_LEVEL=0
ARG LTO=fat
ARG CODEGEN_UNITS=1
ARG OPT_LEVEL=3
ENV CARGO_PROFILE_RELEASE_LTO=${LTO} \
    CARGO_PROFILE_RELEASE_CODEGEN_UNITS=${CODEGEN_UNITS} \
    CARGO_PROFILE_RELEASE_OPT_LEVEL=${OPT_LEVEL}
WORKDIR /src
# The dependencies alone, in a layer that lasts until the manifest or the lock file changes.
COPY Cargo.toml Cargo.lock ./
RUN mkdir -p src tests/packages && touch src/lib.rs tests/packages/main.rs && cargo build --release --locked --lib
COPY . .
RUN touch src/lib.rs && cargo build --release --locked --bin errand && cp target/release/errand /errand

# Debian's own Node is too old for many MCP servers.
FROM ${NODE_IMAGE} AS node

FROM ${RUNTIME_IMAGE}
# /app/errand.toml links into /project, so that a folder can be mounted whether or not it has that file.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl libatomic1 libstdc++6 python3-venv tini tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/python \
    && /opt/python/bin/pip install --no-cache-dir sympy numpy pandas matplotlib openpyxl uv \
    && ln -s /opt/python/bin/uv /opt/python/bin/uvx /usr/local/bin \
    && useradd --uid 10001 --create-home errand \
    && install -d -o errand -g errand /app/data \
    && install -d /project && ln -s /project/errand.toml /app/errand.toml
COPY --from=node /usr/local/bin/node /usr/local/bin/
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
RUN for name in npm npx; do ln -s ../lib/node_modules/npm/bin/$name-cli.js /usr/local/bin/$name; done
COPY --from=build /errand /usr/local/bin/errand

USER 10001:10001
WORKDIR /app
ENV HOME=/home/errand ERRAND_HOST=0.0.0.0 ERRAND_PORT=8000 ERRAND_PYTHON=/opt/python/bin/python
# Builds the font cache, which the first plot would otherwise wait for.
RUN MPLBACKEND=Agg /opt/python/bin/python -c 'import matplotlib.pyplot'
# npx and uvx install into the home folder and run programs from it. As a volume it allows both on a read-only root.
VOLUME /app/data /home/errand
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s \
    CMD curl --fail --silent --noproxy '*' "http://127.0.0.1:${ERRAND_PORT}/readyz" || exit 1
# tini reaps the processes that a tool or an MCP server leaves behind.
ENTRYPOINT ["tini", "--", "errand"]
CMD ["serve"]

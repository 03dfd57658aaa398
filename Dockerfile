# Both bases must be the same Debian release, since the binary links against its C library.
ARG RUST_IMAGE=docker.io/library/rust:1.95-slim-bookworm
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

FROM ${RUNTIME_IMAGE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl python3-venv tini tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/python \
    && /opt/python/bin/pip install --no-cache-dir sympy numpy pandas matplotlib \
    && useradd --uid 10001 --create-home errand \
    && install -d -o errand -g errand /app/data
COPY --from=build /errand /usr/local/bin/errand

USER 10001:10001
WORKDIR /app
ENV HOME=/home/errand ERRAND_HOST=0.0.0.0 ERRAND_PORT=8000 ERRAND_PYTHON=/opt/python/bin/python
# Builds the font cache, which the first plot would otherwise wait for.
RUN MPLBACKEND=Agg /opt/python/bin/python -c 'import matplotlib.pyplot'
VOLUME /app/data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s \
    CMD curl --fail --silent --noproxy '*' "http://127.0.0.1:${ERRAND_PORT}/readyz" || exit 1
# tini reaps the processes that a tool or an MCP server leaves behind.
ENTRYPOINT ["tini", "--", "errand"]
CMD ["serve"]

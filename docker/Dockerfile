# Build from the repository's root: docker build -f docker/Dockerfile -t lakewire .

FROM rust:1.95-bookworm AS builder
WORKDIR /build
COPY . .
# The caches spare a rebuild the dependencies, which take most of the time.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/build/target \
    cargo build --release --locked --bin lakewire \
    && install -s target/release/lakewire /usr/local/bin/lakewire

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin lakewire \
    && install -d -o lakewire -g lakewire /warehouse /files
COPY --from=builder /usr/local/bin/lakewire /usr/local/bin/lakewire

# Not being loopback, this address requires TLS. Without LAKEWIRE_TLS_CERT, the certificate is /warehouse/tls/cert.pem.
ENV LAKEWIRE_HOST=0.0.0.0 \
    LAKEWIRE_WAREHOUSE=/warehouse \
    LAKEWIRE_FILES=/files
# Numeric, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /files
VOLUME ["/warehouse", "/files"]
EXPOSE 5439 5440
HEALTHCHECK --interval=10s --timeout=3s --start-period=30s \
    CMD curl --fail --silent --noproxy '*' "http://127.0.0.1:${LAKEWIRE_HTTP_PORT:-5440}/health" || exit 1
ENTRYPOINT ["lakewire"]
CMD ["serve"]

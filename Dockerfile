# The server and the CLI, for machines with and without GPUs. See docs/reference/deployment.md.

# Any image of Debian 12 or 13.
ARG BASE=debian:12-slim
# For --target conda: an image that has /bin/micromamba.
ARG MICROMAMBA=mambaorg/micromamba:2

FROM ${BASE} AS build-debian
WORKDIR /src
# These alone come first, so that a change of the source installs nothing again.
COPY scripts/common.sh scripts/packages.txt scripts/
RUN bash -ec 'source scripts/common.sh; install_packages build deb'
COPY . .
# Compilers at once; by default, as many as cores and memory allow.
ARG JOBS=
RUN CMAKE_BUILD_PARALLEL_LEVEL="$JOBS" scripts/package /out

FROM ${MICROMAMBA} AS micromamba

FROM ${BASE} AS build-conda
COPY --from=micromamba /bin/micromamba /usr/local/bin/
ENV TENSORKEEP_CONDA=1 XDG_CACHE_HOME=/opt
WORKDIR /src
COPY scripts/common.sh scripts/environment.yml scripts/
RUN apt-get update -qq && \
    apt-get install -qq -y --no-install-recommends ca-certificates && \
    bash -ec 'source scripts/common.sh; install_packages build'
COPY . .
ARG JOBS=
RUN CMAKE_BUILD_PARALLEL_LEVEL="$JOBS" scripts/stage-conda /out/root

FROM ${BASE} AS runtime
# The package would pick any free id, but a volume's owner must stay the same.
RUN groupadd --gid 10001 tensorkeep && \
    useradd --uid 10001 --gid 10001 --home-dir /var/lib/tensorkeep \
      --shell /usr/sbin/nologin tensorkeep && \
    install -d -o 10001 -g 10001 -m 700 /var/lib/tensorkeep && \
    apt-get update -qq && \
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
      ca-certificates curl && \
    apt-get clean && rm -rf /var/lib/apt/lists/*

ENV TENSORKEEP_DATA_DIR=/var/lib/tensorkeep \
    TENSORKEEP_LISTEN=0.0.0.0:7450 \
    TENSORKEEP_METRICS_LISTEN=0.0.0.0:7451

# NVIDIA's runtime adds libcuda for "compute"; GKE mounts it at this path instead.
# NVIDIA_VISIBLE_DEVICES stays unset, or a container that asked for no GPU would
# get them all.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64

VOLUME /var/lib/tensorkeep
# The last is for TENSORKEEP_HTTP_LISTEN=0.0.0.0:7452, which is off by default.
EXPOSE 7450 7451 7452
HEALTHCHECK --interval=10s --timeout=5s --start-period=1m \
  CMD curl --fail --silent --show-error --noproxy '*' \
    "http://127.0.0.1:${TENSORKEEP_METRICS_LISTEN##*:}/readyz" || exit 1
ENTRYPOINT ["tensorkeep-server"]

# On conda-forge's gRPC and other libraries.
FROM runtime AS conda
COPY --from=build-conda /out/root /
# Numeric, so that Kubernetes can tell that it is not root.
USER 10001:10001

# On Debian's. It comes last, and so is the default.
FROM runtime AS debian
RUN --mount=type=bind,from=build-debian,source=/out,target=/mnt \
    apt-get update -qq && \
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
      /mnt/*.deb && \
    apt-get clean && rm -rf /var/lib/apt/lists/*
USER 10001:10001

# From the top of the repository:
#   docker build --file deploy/Dockerfile --tag opserve .
#   docker build --file deploy/Dockerfile --tag opserve-mesa --target opserve-mesa .
ARG BASE=debian:12-slim
ARG MICROMAMBA=mambaorg/micromamba:2.9.0

FROM ${MICROMAMBA} AS micromamba

FROM ${BASE} AS build
WORKDIR /src/opserve
COPY --from=micromamba /bin/micromamba /usr/local/bin/
# The dependencies have a layer of their own, which outlives changes to the code.
COPY deploy/setup.sh deploy/current-grpc.txt deploy/
RUN bash -euc 'source deploy/setup.sh; install_packages ca-certificates "${BUILD_PACKAGES[@]}"; install_current_grpc'
COPY . .
ARG CMAKE_OPTIONS
RUN deploy/package ${CMAKE_OPTIONS}

FROM ${BASE} AS runtime
COPY --from=build /src/opserve/build-current/packages/opserve /usr/local
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY deploy/bundle/nvidia.icd /etc/OpenCL/vendors/
COPY deploy/bundle/10_nvidia.json /usr/share/glvnd/egl_vendor.d/
COPY deploy/image/opserve-ready /usr/local/bin/
RUN echo 'opserve:x:65532:65532::/tmp:/usr/sbin/nologin' >>/etc/passwd && echo 'opserve:x:65532:' >>/etc/group \
    && chmod a+rX /usr/local/bin/opserve-ready /etc/OpenCL/vendors/nvidia.icd /usr/share/glvnd/egl_vendor.d/10_nvidia.json
# Drivers keep compiled kernels under HOME. Some clusters mount NVIDIA's at /usr/local/nvidia.
ENV HOME=/tmp \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,graphics,utility \
    OPSERVE_LISTEN=0.0.0.0:8001 \
    OPSERVE_METRICS_LISTEN=0.0.0.0:8002
EXPOSE 8001 8002
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["opserve-ready"]
ENTRYPOINT ["opserved"]

# For Intel, AMD and Arm GPUs, through OpenGL ES and /dev/dri.
FROM runtime AS opserve-mesa
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libegl-mesa0 libgl1-mesa-dri \
    && rm -r /var/lib/apt/lists/*
USER 65532:65532

# For NVIDIA GPUs, whose driver the container runtime brings, and for the CPU.
FROM runtime AS opserve
USER 65532:65532

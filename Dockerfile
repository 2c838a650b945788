# torch's Linux wheel carries its CUDA libraries, and Triton needs the C compiler that this base has.
# Run with `--gpus all` on a host with an NVIDIA driver, or without it on CPUs.
# Another base needs Python 3.11 or later as `python`, with venv and its headers, gcc and useradd.
ARG BASE=python:3.11-bookworm
FROM ${BASE}

ENV PATH=/opt/venv/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY conf conf
COPY w2v w2v
COPY workflows workflows
# The profile is for login shells, as KubeRay may start, which would reset PATH.
RUN python -m venv /opt/venv \
    && pip install --no-cache-dir --constraint constraints.txt ".[gpu,korean,huggingface,s3]" \
    && echo 'PATH=/opt/venv/bin:$PATH' > /etc/profile.d/w2v.sh \
    && useradd --create-home --uid 1000 w2v \
    && install --directory --owner w2v /home/w2v/runs

USER 1000
# The caches lie in the volume. The dashboard must listen beyond loopback for a published port to reach it;
# it still asks for its token.
ENV HOME=/home/w2v \
    XDG_CACHE_HOME=/home/w2v/runs/.cache \
    NUMBA_CACHE_DIR=/home/w2v/runs/.cache/numba \
    W2V_DASHBOARD_HOST=0.0.0.0
EXPOSE 8265
WORKDIR /home/w2v/runs
CMD ["w2v-train", "+experiment=sgns"]

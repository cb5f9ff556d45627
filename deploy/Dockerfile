# One image for every role. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t veilcluster .

FROM python:3.11-slim AS wheel
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY protos protos
COPY core core
COPY coordinator coordinator
COPY parties parties
COPY veilcluster veilcluster
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel .

FROM python:3.11-slim
# Not in a virtual environment: KubeRay looks for `ray` on a login shell's PATH.
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    --mount=source=constraints.txt,target=/constraints.txt \
    pip install --no-cache-dir --constraint /constraints.txt /wheel/*.whl \
    && useradd --uid 10001 --no-log-init --home-dir /tmp veil \
    && install --directory --owner veil --group veil /work

# Only /tmp and /work need to be writable.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
USER 10001
WORKDIR /work
EXPOSE 8443
ENTRYPOINT ["veilcluster"]
CMD ["--help"]

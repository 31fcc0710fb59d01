# From the repository's root:
#   docker build -f examples/fleet/Dockerfile -t headrace .
FROM debian:12
COPY . /headrace
RUN apt-get update \
    && apt-get install -y --no-install-recommends openmpi-bin libopenmpi-dev python3 \
    && /headrace/scripts/build \
    && cmake --install /headrace/build/release --strip && ldconfig \
    && rm -rf /headrace /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 headrace
USER 1000
WORKDIR /home/headrace
CMD ["headrace", "--help"]

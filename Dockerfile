# For the CPU:  docker build -t rowmill .
# For a GPU:    docker build -t rowmill:gpu --build-arg EXTRAS=kubeflow,gpu .
# The gpu extra brings CUDA's libraries as wheels, so both have one base, and the node needs only NVIDIA's driver.
FROM python:3.13-slim-trixie AS build
ARG EXTRAS=kubeflow
RUN apt-get update && apt-get install -y --no-install-recommends g++ && pip install --no-cache-dir uv
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY constraints constraints
COPY pipeline pipeline
COPY components components
RUN uv venv /opt/rowmill \
    && uv pip install --no-cache --compile-bytecode --python /opt/rowmill ".[$EXTRAS]" \
        --constraints constraints/python3.13.txt

FROM python:3.13-slim-trixie
COPY --from=build /opt/rowmill /opt/rowmill
# A cluster may choose any user id. That user has no name and no home, and Numba reads only a cache that it can write.
ENV PATH=/opt/rowmill/bin:$PATH HOME=/tmp USER=rowmill NUMBA_CACHE_DIR=/var/cache/rowmill
# Some clusters mount NVIDIA's driver here, and leave it to the image to look.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
WORKDIR /work
RUN python -m rowmill.pipeline.warm_up && chmod -R a+rwX /var/cache/rowmill /work
USER 1000
ENTRYPOINT ["rowmill"]
CMD ["--help"]

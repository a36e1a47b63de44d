# One image for the service and both sidecars. Build it from the root of a checkout:
#   docker build -f examples/kubernetes/Dockerfile -t opscope-service:example .

# This stage has the C++ compiler.
FROM python:3.11-bookworm AS build
COPY pyproject.toml CMakeLists.txt README.md LICENSE /checkout/
COPY native /checkout/native
COPY src /checkout/src
RUN python -m venv /opt/venv && /opt/venv/bin/pip install \
    "/checkout[onnxruntime,prometheus,parquet]" fastapi gunicorn uvicorn uvicorn-worker

FROM python:3.11-slim-bookworm
ARG MODEL=build/models/minilm.onnx
COPY --from=build /opt/venv /opt/venv
COPY examples/service/app.py examples/service/gunicorn.conf.py /app/
COPY --chown=10001:10001 $MODEL /models/model.onnx
ENV PATH=/opt/venv/bin:$PATH
USER 10001:10001

# From the repository's root: docker build -f deploy/container/Dockerfile -t kaadar:0.1.0 .
FROM python:3.11-slim AS build
COPY pyproject.toml README.md constraints.txt /source/
COPY runtime /source/runtime
COPY train /source/train
COPY export /source/export
RUN python -m venv --without-pip /opt/kaadar \
    && pip --python /opt/kaadar/bin/python install --no-cache-dir \
        --constraint /source/constraints.txt "/source[learn,metrics,mqtt,web]"

FROM python:3.11-slim
COPY --from=build /opt/kaadar /opt/kaadar
# These endpoints reach beyond loopback, so the server starts only with keys or KAADAR_INSECURE=1.
ENV PATH=/opt/kaadar/bin:$PATH \
    KAADAR_MODEL=/model/model.onnx \
    KAADAR_FRAMES=tcp://0.0.0.0:5555 \
    KAADAR_DECISIONS=tcp://0.0.0.0:5556
USER 10001:10001
EXPOSE 5555 5556
HEALTHCHECK --interval=30s --timeout=10s CMD ["kaadar", "status"]
ENTRYPOINT ["kaadar"]
CMD ["serve"]

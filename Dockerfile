# The operator image. The build context is the repository root.
FROM python:3.15-slim AS packages
COPY pyproject.toml requirements.lock ./
RUN pip install --no-cache-dir --constraint requirements.lock uv \
    && uv pip install --no-cache --target /packages --group operator-image --constraint requirements.lock

FROM python:3.15-slim
ARG PACKAGES=/usr/local/lib/python3.15/site-packages
COPY --from=packages /packages $PACKAGES
# Without bytecode, importing the Kubernetes client takes twice the time and memory.
RUN python -m compileall -q -j0 -x '/(pip|test|idlelib)/' $PACKAGES/..
COPY api/streamjob_api $PACKAGES/streamjob_api
COPY operator/streamjob_operator $PACKAGES/streamjob_operator
RUN python -m compileall -q $PACKAGES/streamjob_api $PACKAGES/streamjob_operator
USER 65532:65532
ENTRYPOINT ["python", "-I", "-m", "streamjob_operator"]

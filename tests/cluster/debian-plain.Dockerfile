# A custom image that has no Python and sets its own environment variables.
FROM python:3.15-slim AS debian
RUN rm -r /usr/local/* && mkdir -p /opt/tools \
    && printf '#!/bin/sh\nexec tr a-z A-Z\n' >/opt/tools/uppercase && chmod 755 /opt/tools/uppercase

FROM scratch
COPY --from=debian / /
ENV PATH=/opt/tools:/usr/bin:/bin GREETING=hello PYTHONHOME=/nowhere

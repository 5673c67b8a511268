FROM python:3.11-slim

COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir "/source[heic,server]" \
    && rm -r /source \
    && useradd --uid 10001 --no-create-home anyratio

USER 10001
# numba keeps its compiled kernels here, since the installed package is read-only.
ENV NUMBA_CACHE_DIR=/tmp/numba
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
# It refuses to start without ANYRATIO_TOKEN or ANYRATIO_SIGNING_KEY.
ENTRYPOINT ["anyratio", "serve", "--host", "0.0.0.0"]

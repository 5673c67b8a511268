#!/usr/bin/env bash
# Chromium for the editor's tests and SeaweedFS for the S3 tests. Each skips without its program.
set -euo pipefail

if ! command -v chromium >/dev/null && command -v apt-get >/dev/null && [ "$(id -u)" = 0 ]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium >/dev/null
fi
if ! command -v weed >/dev/null && command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$PWD/.venv-seaweed" -c conda-forge seaweedfs
fi

# shellcheck shell=bash
# Debian's headless Chromium, in which tests/python/test_report.py opens reports.
if ! command -v chromium-headless-shell >/dev/null && command -v apt-get >/dev/null && ((EUID == 0)); then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium-headless-shell fonts-dejavu-core >/dev/null
fi

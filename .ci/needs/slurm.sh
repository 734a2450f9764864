# shellcheck shell=bash
# Debian's Slurm, for tests/python/test_slurm.py, which starts and stops a cluster of its own.
if ! command -v slurmctld >/dev/null && command -v apt-get >/dev/null && ((EUID == 0)); then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends munge slurm-client slurmctld slurmd >/dev/null
fi

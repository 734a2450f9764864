#!/usr/bin/env bash
# make_results_of_release.sh HODR: packs a search, a survey and an ingest folder of that release, beside this script.
# tests/python/test_released.py opens them, and simulates the same data again.
set -euo pipefail
hodr=$(realpath "$1")
packed=$(dirname "$(realpath "$0")")/results-$("$hodr" --version | grep -oE '[0-9]+\.[0-9]+\.[0-9]+' | head -1).tar.xz
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT

simulate() {
    "$hodr" simulate --channels 32 --fch1 1500 --foff -8 --tsamp 0.001 --ra 80 --dec 10 "$@"
}
pulses() {
    printf -- '--pulse=time=%s,dm=200,width=0.004,snr=25\n' "$@"
}
settings=(--dm-max 400 --width-max 0.03 --threshold 8 --device cpu --threads 1)

mkdir night
# shellcheck disable=SC2046
{
    simulate -o night/a.fil --seconds 8 --mjd 60000 $(pulses 2 5) --pulse time=7,dm=0,width=0.004,snr=25
    simulate -o night/b.fil --seconds 8 --mjd 60001 --seed 2 $(pulses 3)
    simulate -o long.fil --seconds 50 --mjd 60002 --seed 3 $(pulses 4 14 24 34 47)
}
"$hodr" search night/a.fil -o search --zap 7 "${settings[@]}"
"$hodr" search night -o survey "${settings[@]}"
"$hodr" export search --to heimdall -o heimdall

# The ingest is killed, so that it leaves a complete run and one that was still growing.
mkfifo pipe
"$hodr" ingest - -o ingest --rotate 20 --cut-space 0 "${settings[@]}" <pipe &
exec 3>pipe
cat long.fil >&3
until [[ $(wc -l <ingest/candidates.csv) -ge 4 && -n $(find ingest -name summary.json) ]]; do sleep 1; done 2>/dev/null
sleep 2
kill -9 $!

find . -name report.html -delete
tar --sort=name --owner=0 --group=0 --numeric-owner -cJf "$packed" search survey heimdall ingest

"""A long stream, fed as fast as it is taken. HODR_TEST_HOURS=24 makes it a day."""

import os
import subprocess
from fractions import Fraction
from pathlib import Path

import pytest
from streams import check_books, parts, table

pytest_plugins = ["streams"]


def resources(pid):
    """MiB of memory that is not a file's, threads and descriptors."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    memory = int(status.get("RssAnon", status["VmRSS"]).split()[0]) / 1024
    return memory, int(status["Threads"]), len(os.listdir(f"/proc/{pid}/fd"))


def test_memory_is_flat_and_the_last_times_are_right(ingest, program, tmp_path):
    seconds = round(3600 * float(os.environ.get("HODR_TEST_HOURS", "0.5")))
    step = seconds // 24
    times = [step * (i + 1) - 1.234 for i in range(24)]
    words = ["--channels", 16, "--fch1", 1500, "--foff", -16, "--tsamp", 0.002, "--seconds", seconds, "--mjd", 60000.75]
    pulses = [f"--pulse=time={at},dm=300,width=0.008,snr=30" for at in times]
    out = tmp_path / "out"
    running = ingest("-", "-o", out, "--rotate", step)
    used = []
    with subprocess.Popen([program, "simulate", "-o", "-", *map(str, words), *pulses], stdout=subprocess.PIPE) as sky:
        while data := sky.stdout.read(step * 8000):
            running.write(data)
            used.append(resources(running.process.pid))
    running.ends()
    print("MiB, threads and descriptors:", used)

    for history, allowed in zip(zip(*used, strict=True), (4, 1, 8), strict=True):
        assert max(history[-6:]) <= max(history[6:12]) + allowed
    assert check_books(out, seconds)["searched_s"] > 0.999 * seconds
    assert len(parts(out)) == 24
    rows = [row for row in table(out / "candidates.csv") if float(row["snr"]) > 15]
    assert [float(row["time_s"]) for row in rows] == pytest.approx(times, abs=0.004)
    last = rows[-1]
    assert float((Fraction(last["mjd"]) - Fraction("60000.75")) * 86400) == pytest.approx(
        float(last["time_s"]), abs=1e-6
    )
    assert int(last["sample"]) == float(last["time_s"]) // 0.002
    assert len(list((out / "cuts").iterdir())) >= 24

"""A long stream, fed as fast as it is taken. HODR_TEST_HOURS=24 makes it a day."""

import os
from fractions import Fraction
from pathlib import Path

import pytest
from streams import check_books, header_size, parts, table, times, wait_for

pytest_plugins = ["streams"]


def resources(pid):
    """MiB of memory that is not a file's, threads and descriptors."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    memory = int(status.get("RssAnon", status["VmRSS"]).split()[0]) / 1024
    return memory, int(status["Threads"]), len(os.listdir(f"/proc/{pid}/fd"))


def test_with_a_pulsar_memory_is_flat_the_disk_is_bounded_and_the_last_times_are_right(ingest, command, tmp_path):
    step = round(150 * float(os.environ.get("HODR_TEST_HOURS", "0.4")))
    seconds = 24 * step
    words = ["--channels", 16, "--fch1", 1500, "--foff", -16, "--tsamp", 0.002, "--seconds", step, "--mjd", 60000.75]
    pulsar = [f"--pulse=time={turn / 2 + 0.1},dm=60,width=0.008,snr=20" for turn in range(2 * step)]
    burst = f"--pulse=time={step - 1.234},dm=300,width=0.008,snr=30"
    command("simulate", "-o", tmp_path / "step.fil", *words, *pulsar, burst)
    data = (tmp_path / "step.fil").read_bytes()
    out = tmp_path / "out"
    cut_bytes = 1 << 20
    running = ingest("-", "-o", out, "--rotate", step, "--cut-space", cut_bytes / 2**30, "--trigger", out / "sent")
    used = []
    for turn in range(24):
        running.write(data[header_size(data) if turn > 0 else 0 :])
        wait_for(lambda: len(list(out.glob("*/summary.json"))) >= turn - 1)  # noqa: B023
        used.append(resources(running.process.pid))
    running.ends()
    print("MiB, threads and descriptors:", used)

    for history, allowed in zip(zip(*used, strict=True), (4, 1, 8), strict=True):
        assert max(history[-6:]) <= max(history[6:12]) + allowed
    assert check_books(out, seconds)["searched_s"] > 0.999 * seconds
    assert len(parts(out)) == 24
    rows = table(out / "candidates.csv")
    assert len(rows) > 0.99 * 2 * seconds
    bursts = [row for row in rows if float(row["dm"]) > 250 and float(row["snr"]) > 15]
    assert times(bursts) == pytest.approx([step * (i + 1) - 1.234 for i in range(24)], abs=0.004)
    last = bursts[-1]
    assert float((Fraction(last["mjd"]) - Fraction("60000.75")) * 86400) == pytest.approx(
        float(last["time_s"]), abs=1e-6
    )
    assert int(last["sample"]) == float(last["time_s"]) // 0.002

    # Empty tables for each run, hits and cut-outs for each second, and rows for each pulse.
    sizes = {path: path.stat().st_size for path in out.rglob("*") if path.is_file()}
    print("bytes:", sum(sizes.values()))
    assert sum(size for path, size in sizes.items() if path.parent.name == "cuts") <= cut_bytes
    assert sum(sizes.values()) < 24 * 400e3 + 3e6 + 9e3 * seconds + 2e3 * len(rows) + cut_bytes
    assert list(out.glob("cuts/*_dm[23]??.?.fil"))

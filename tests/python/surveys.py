"""Small observations for the tests of many files, and readers of their results."""

import csv
import json
import struct
import time
from pathlib import Path

import numpy as np

QUICK = ["--device", "cpu", "--dm-max", "300", "--bands", "1", "--width-max", "0.05"]
FREQ_MHZ = 1500 - 8 * np.arange(32)
TSAMP = 0.002


def observe(path, pulses=(), seconds=2, seed=0, mjd=60000.0, raj=None, dej=None, source=None, dropout=None):
    """Writes a filterbank of noise with pulses (time, DM, S/N, samples wide). Positions are SIGPROC's hhmmss."""

    def text(word):
        return struct.pack("<i", len(word)) + word.encode()

    header = text("HEADER_START") + (text("source_name") + text(source) if source else b"")
    numbers = {"nchans": 32, "nbits": 8, "fch1": 1500.0, "foff": -8.0, "tsamp": TSAMP, "tstart": mjd}
    numbers |= {} if raj is None else {"src_raj": float(raj), "src_dej": float(dej)}
    for key, value in numbers.items():
        header += text(key) + struct.pack("<i" if isinstance(value, int) else "<d", value)
    data = np.random.default_rng(seed).standard_normal((round(seconds / TSAMP), 32), np.float32)
    for time_s, dm, snr, width in pulses:
        first = np.round((time_s + 4148.808 * dm * (FREQ_MHZ**-2.0 - 1500.0**-2)) / TSAMP - width / 2).astype(int)
        for offset in range(width):
            data[first + offset, np.arange(32)] += snr / np.sqrt(32 * width)
    data = (100.5 + 12 * data).clip(0, 255).astype(np.uint8)
    if dropout:
        data[round(dropout[0] / TSAMP) : round(dropout[1] / TSAMP)] = 0
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(header + text("HEADER_END") + data.tobytes())


def observe_many(folder, count):
    """Each has one pulse, at one of a few DMs."""
    for i in range(count):
        observe(f"{folder}/beam{i:03}.fil", [(0.3 + i / count, 60 + 50 * (i % 4), 20, 3)], seed=i, source=f"P{i % 3}")


def rows(folder, table="candidates.csv"):
    with open(Path(folder, table), newline="", errors="surrogateescape") as file:
        return list(csv.DictReader(file))


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def wait_for(condition, what):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline, what
        time.sleep(0.005)

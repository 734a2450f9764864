"""What the tests of `hodr export` share: filterbanks written and read by hand, and runs with chosen candidates."""

import csv
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

K = 4148.808
WHOLE = ("telescope_id", "machine_id", "data_type", "ibeam", "nbits", "nifs", "nchans", "barycentric")
# A search that costs next to nothing, for tests that name their own event with --at.
GLANCE = ("--dm-max", 1, "--width-max", 0.002, "--bands", 1, "--duration", 0.3, "--no-clean", "--device", "cpu")


def write_fil(path, data, **fields):
    """Writes [time][channel] or [time][product][channel] values of 8 bits or more."""
    header = {"tstart": 60000.5, "tsamp": 1e-3, "fch1": 1500.0, "foff": -2.0, "nchans": data.shape[-1]}
    header |= {"nbits": 8 * data.itemsize, "nifs": data.shape[1] if data.ndim == 3 else 1} | fields

    def text(string):
        return struct.pack("i", len(string)) + string.encode()

    def value(key, item):
        if isinstance(item, str):
            return text(item)
        return struct.pack("b" if key == "signed" else "i" if key in WHOLE else "d", item)

    middle = b"".join(text(key) + value(key, item) for key, item in header.items())
    path.write_bytes(text("HEADER_START") + middle + text("HEADER_END") + data.tobytes())
    return path


def read_fil(path):
    """The header and the [time][channel] values."""
    with open(path, "rb") as file:

        def take(code):
            return struct.unpack(code, file.read(struct.calcsize(code)))[0]

        def text():
            return file.read(take("i")).decode()

        header = {}
        assert text() == "HEADER_START"
        while (key := text()) != "HEADER_END":
            header[key] = text() if key in ("source_name", "rawdatafile") else take("i" if key in WHOLE else "d")
        kind = {8: np.uint8, 16: np.uint16, 32: np.float32}[header["nbits"]]
        return header, np.frombuffer(file.read(), kind).reshape(-1, header["nchans"])


def noise(shape, kind=np.uint8, mean=100, seed=1):
    return np.random.default_rng(seed).normal(mean, 10, shape).astype(kind)


def table(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def only(folder, pattern="*"):
    (path,) = Path(folder).glob(pattern)
    return path


def correlation(a, b):
    return np.corrcoef(np.ravel(a), np.ravel(b))[0, 1]


def readers():
    """The environment that holds `your` and the VOEvent schema. Skips the test if there is none."""
    folder = Path(os.environ.get("HODR_TEST_READERS", "/nonexistent"))
    if not folder.is_dir():
        pytest.skip("$HODR_TEST_READERS names no environment: source .ci/needs/readers.sh")
    return folder


def run_reader(*words):
    """Runs the Python of that environment."""
    done = subprocess.run([readers() / "bin/python", *words], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout

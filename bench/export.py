"""Makes FETCH's files for a run's candidates with hodr and with your_candmaker.py, each on one core, and compares.

Usage: python bench/export.py HODR CANDMAKER RUN [options of hodr export that select]
The data must state a sky position, or your_candmaker.py fails.
"""

# mypy: disable-error-code="import-not-found, import-untyped"

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np


def cpu_seconds(*words: str | Path) -> float:
    """Runs a command, and returns the processor time of all its processes, start-up included."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(words, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def by_time(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.h5"), key=lambda path: float(path.name.split("_")[4]))


def least_correlation(ours: Path, theirs: Path) -> float:
    with h5py.File(ours) as a, h5py.File(theirs) as b:
        return min(float(np.corrcoef(np.ravel(a[name]), np.ravel(b[name]))[0, 1]) for name in a)


def main() -> None:
    hodr, candmaker, run, *selection = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs = Path(scratch, "ours"), Path(scratch, "theirs")
        export = [hodr, "export", run, "--no-mask", *selection]
        subprocess.run([*export, "--to", "your", "-o", theirs], check=True)
        our_s = cpu_seconds(*export, "--to", "fetch", "-o", ours, "--device", "cpu", "--threads", "1")
        their_s = cpu_seconds(candmaker, "-c", theirs / "your.csv", "-o", theirs, "-n", "1")
        alike = [least_correlation(*pair) for pair in zip(by_time(ours), by_time(theirs), strict=True)]
    print(f"{len(alike)} candidates: hodr {our_s:.3f} s, your_candmaker.py {their_s:.1f} s, {their_s / our_s:.0f} x")
    print(f"correlation of the images: least {min(alike):.4f}, median {np.median(alike):.4f}")


if __name__ == "__main__":
    main()

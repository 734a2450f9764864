"""Time hodr's grouping and embedding beside scikit-learn and openTSNE, and compare their answers."""

# The peers are not among the project's dependencies.
# mypy: disable-error-code="import-not-found, import-untyped"

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import openTSNE
from numpy.typing import NDArray
from sklearn.cluster import DBSCAN, KMeans
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from threadpoolctl import threadpool_limits

Table: TypeAlias = NDArray[np.float32]
MILLION = 1_000_000


def blobs(count: int, dimensions: int, centres: int, box: float) -> Table:
    """Gaussian blobs of unit variance, in random order."""
    random = np.random.default_rng(1)
    places = random.uniform(0, box, (centres, dimensions))[random.integers(centres, size=count)]
    return np.asarray(places + random.standard_normal((count, dimensions)), dtype=np.float32)


def show(task: str, who: str, seconds: float, remark: str) -> None:
    print(f"{task:42} {who:13} {1000 * seconds:10.2f} ms  {remark}", flush=True)


def time_fit(model: Any, points: Table) -> tuple[Any, float]:
    start = time.perf_counter()
    fitted = model.fit(points)
    return fitted, time.perf_counter() - start


@dataclass
class Bench:
    program: Path
    devices: list[str]
    threads: int
    file: Path

    def run(self, task: str, *words: object) -> Iterator[tuple[str, float, float]]:
        """For each device: its name, the median seconds, and the figure that describes the answer."""
        for device in self.devices:
            slow = task == "tsne" or (device == "cpu" and self.threads < 8)
            repeats = 1 if slow else 3 if device == "cpu" else 9
            command = [str(word) for word in (self.program, device, self.threads, repeats, task, *words)]
            result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            yield f"hodr {device}", result["seconds"], result["value"]

    def run_on(self, task: str, points: Table, *words: object) -> Iterator[tuple[str, float, float]]:
        points.tofile(self.file)
        return self.run(task, self.file, points.shape[1], *words)

    def map(self) -> NDArray[np.float64]:
        return np.fromfile(f"{self.file}.out", np.float32).reshape(-1, 2).astype(np.float64)

    def label(self) -> None:
        for task in ("snr", "min-label"):
            for bands in (1, 8):
                for per_pulse in (10, MILLION):
                    for who, seconds, groups in self.run(task, MILLION, per_pulse, bands):
                        show(f"{task}, {per_pulse} a pulse, --bands {bands}", who, seconds, f"{groups:.0f} groups")

    def dbscan(self) -> None:
        points = blobs(MILLION, 3, 10_000, 2000)
        peer, seconds = time_fit(DBSCAN(eps=1, min_samples=5, n_jobs=self.threads), points)
        show("dbscan", "scikit-learn", seconds, f"{peer.labels_.max() + 1} clusters")
        for who, seconds, _ in self.run_on("dbscan", points, 1, 5):
            labels = np.array_equal(np.fromfile(f"{self.file}.out", np.int32), peer.labels_)
            cores = np.array_equal(np.fromfile(f"{self.file}.cores", np.uint8).nonzero()[0], peer.core_sample_indices_)
            show("dbscan", who, seconds, f"same labels: {labels}, same cores: {cores}")
        for who, seconds, clusters in self.run_on("dbscan", blobs(MILLION, 3, 1, 0), 1, 5):
            show("dbscan, one clump", who, seconds, f"{clusters:.0f} clusters")

    def kmeans(self) -> None:
        points = blobs(MILLION, 16, 50, 10)
        peer, seconds = time_fit(KMeans(256, init=points[:256], n_init=1, max_iter=20, tol=0), points)
        show("kmeans", "scikit-learn", seconds, f"inertia {peer.inertia_:.7g}")
        for who, seconds, inertia in self.run_on("kmeans", points, 256, 20):
            show("kmeans", who, seconds, f"inertia {inertia:.7g}")

    def tsne(self) -> None:
        points = blobs(20_000, 16, 50, 10)
        peer, seconds = time_fit(openTSNE.TSNE(n_jobs=self.threads, random_state=1), points)

        def divergence(places: NDArray[np.float64]) -> str:
            """One judge for every map: openTSNE's affinities, and its Barnes-Hut sum at a fine angle."""
            value, _ = openTSNE.tsne.kl_divergence_bh(
                places, peer.affinities.P, 1, {"theta": 0.1}, should_eval_error=True, n_jobs=self.threads
            )
            return f"divergence {value:.4f}"

        show("tsne, 20,000 points", "openTSNE", seconds, divergence(np.array(peer)))
        for who, seconds, _ in self.run_on("tsne", points):
            show("tsne, 20,000 points", who, seconds, divergence(self.map()))

    def digits(self) -> None:
        points = load_digits().data.astype(np.float32)
        for who, seconds, _ in self.run_on("tsne", points):
            show("tsne, digits", who, seconds, f"trustworthiness {trustworthiness(points, self.map()):.4f}")

    def large(self) -> None:
        for who, seconds, groups in self.run("snr", 10 * MILLION, 10, 1):
            show("snr, 10,000,000 hits", who, seconds, f"{groups:.0f} groups")
        for who, seconds, value in self.run_on("tsne", blobs(100_000, 16, 50, 10)):
            show("tsne, 100,000 points", who, seconds, f"divergence {value:.4f}")


def main() -> None:
    tasks: dict[str, Callable[[Bench], None]] = {
        task.__name__: task for task in (Bench.label, Bench.dbscan, Bench.kmeans, Bench.tsne, Bench.digits, Bench.large)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the built bench_group")
    parser.add_argument("--devices", nargs="+", default=["cpu"])
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=list(tasks))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(options.threads):
        bench = Bench(options.program.resolve(), options.devices, options.threads, Path(folder) / "points")
        for name in options.tasks:
            tasks[name](bench)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Makes score_weights.json: it simulates observations, searches them, labels the candidates by what was put in, and
has `hodr learn` fit a model to them. It needs NumPy and a few minutes. Build hodr again afterwards.

    data/score_training/train.py build/hodr
"""

import argparse
import csv
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from interference import add_interference, add_surroundings
from pulses import Part, add_bursts
from scene import Scene

#: Samples times channels in one observation.
VALUES = 12_000_000


def populate(scene: Scene, smeared: bool) -> list[Part]:
    """Bursts and interference share each observation, so that nothing but their own looks tells them apart."""
    spacing = scene.width * scene.log_even(45, 160) * (8 if scene.channels < 64 else 1)
    false_share = scene.even(0.4, 0.8) if scene.channels > 1 and scene.chance(0.85) else 0
    parts = []
    for time in np.arange(spacing, scene.samples - scene.sweep / 2, spacing):
        when = time + spacing * scene.even(-0.25, 0.25)
        if scene.chance(false_share):
            add_interference(scene, when)
        else:
            parts += add_bursts(scene, when, spacing, smeared)
    if scene.channels > 1 and scene.chance(0.6):
        add_surroundings(scene)
    return parts


def label_of(scene: Scene, parts: list[Part], row: dict[str, str]) -> str:
    """Real if it follows a burst through most of its band. One that only brushes a burst gets no label."""
    own = np.flatnonzero((scene.freq >= float(row["freq_low_mhz"])) & (scene.freq <= float(row["freq_high_mhz"])))
    track = float(row["time_s"]) / scene.tsamp + float(row["dm"]) * scene.delay[own]
    width = float(row["width_s"]) / scene.tsamp
    on_burst = np.zeros(own.size, bool)
    for part in parts:
        if part.centre[0] - 500 < track[-1] and track[0] < part.centre[-1] + 500:
            on_burst |= (np.abs(part.centre[own] - track) < part.width[own] + width / 2) & (part.lit[own] > 0.01)
    return "real" if on_burst.mean() > 0.65 else "interference" if on_burst.mean() < 0.4 else ""


def observe(hodr: Path, scene: Scene, folder: Path) -> list[list[str]]:
    """Searches the scene into `folder`, and returns the rows of its labels."""
    smeared = scene.chance(0.8) and scene.channels > 1
    parts = populate(scene, smeared)
    file = folder.with_suffix(".fil")
    scene.write(file)
    command: list[str | Path] = [
        hodr,
        "search",
        file,
        "-o",
        folder,
        "--device",
        "cpu",
        "--threads",
        "1",
        "--families",
        "kmeans",
    ]
    command += ["--dm-max", f"{1.1 * scene.dm_max}", "--width-max", f"{30 * scene.width * scene.tsamp}"]
    command += ["--threshold", "6.5" if scene.chance(0.3) else "7"]
    subprocess.run(command, check=True, capture_output=True)
    file.unlink()
    with (folder / "candidates.csv").open() as table:
        return [
            [file.name, row["id"], row["time_s"], row["dm"], label_of(scene, parts, row)]
            for row in csv.DictReader(table)
        ]


def train(hodr: Path, output: Path, scenes: int, seed: int, work: Path) -> None:
    noise = np.random.default_rng(seed).standard_normal(3 * VALUES, dtype=np.float32)
    labels = [["file", "id", "time_s", "dm", "label"]]
    for number in range(scenes):
        scene = Scene(np.random.default_rng([seed, number]), noise, VALUES)
        labels += observe(hodr, scene, work / f"scene-{number}")
    with (work / "labels.csv").open("w") as table:
        csv.writer(table).writerows(labels)
    subprocess.run(
        [hodr, "learn", work, "--labels", work / "labels.csv", "--afresh", "--overwrite", "-o", output], check=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("hodr", type=Path, help="the program")
    parser.add_argument("-o", "--output", type=Path, default=Path(__file__).parents[1] / "score_weights.json")
    parser.add_argument("--scenes", type=int, default=80, help="observations to simulate")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the searches and their labels")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        if given.keep:
            given.keep.mkdir()
        train(given.hodr.absolute(), given.output, given.scenes, given.seed, given.keep or Path(work))


if __name__ == "__main__":
    main()

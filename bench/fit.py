"""How well and how fast `hodr fit` measures 500 simulated bursts. Run it with `./run exec python bench/fit.py`."""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import hodr
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/python"))
import bursts  # type: ignore[import-not-found]


def accuracy(folder: Path, count: int = 500) -> None:
    rng, band = np.random.default_rng(1), bursts.Band()
    drawn = [bursts.draw(rng, 0.4 * (i + 1), band) for i in range(count)]
    bursts.observe(folder / "many.fil", drawn, band, 0.4 * (count + 2))
    fit = hodr.fit(hodr.search(folder / "many.fil", dm_max=300, width_max=0.05), sefd=bursts.SEFD)
    right, pulls, fluences, claimed = bursts.score(drawn, fit)
    print(f"Right number of components: {right.mean():.1%}. Fluence over the truth: {np.nanmean(fluences):.3f}.")
    print(f"Scattering claimed for {claimed.sum()} of the {len(claimed)} without. Within one error of the truth:")
    for name, own in pulls.items():
        print(f"  {name:25} {np.mean(abs(own) < 1):.1%} of {len(own)}")


def speed(folder: Path, components: int, saturated: bool, count: int = 40) -> None:
    rng, band = np.random.default_rng(2), bursts.Band(1024, 800, 0.390625, 983.04e-6)
    snr, stored = (600, bursts.digitiser(8)) if saturated else (60, {})
    drawn = [bursts.draw(rng, i + 1, band, dm=30, count=components, snr=snr, scattered=0) for i in range(count)]
    bursts.observe(folder / "timed.fil", drawn, band, count + 2, **stored)
    run = hodr.search(folder / "timed.fil", dm_max=100, width_max=0.05)
    for pictures in ("none", "png"):
        start = time.process_time()
        fit = hodr.fit(run, folder / "fit", overwrite=True, sefd=bursts.SEFD, threads=1, format=pictures)
        each_ms = 1e3 * (time.process_time() - start) / count
        kind = f"{components} components, {np.nanmean(fit.bursts['saturated_share']):.0%} saturated"
        print(f"1024 channels, {kind}, pictures {pictures}: {each_ms:.0f} ms a burst on one core.")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        accuracy(Path(scratch))
        for is_saturated in (False, True):
            for number in (1, 3):
                speed(Path(scratch), number, is_saturated)

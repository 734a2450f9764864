"""From files to a catalogue: three simulated nights on a repeater that has a period.

Usage: python campaign.py FOLDER [PATH_OF_HODR]
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

import hodr
import numpy as np

DM, PERIOD_S, SEFD_JY = 219.46, 0.7312, 20
RA_DEG, DEC_DEG = 82.99, 33.15
SETTINGS: dict[str, Any] = {"dm_max": 500, "width_max": 0.05}


def simulate(folder: Path, program: str) -> None:
    """Each burst has one to three components, which step down in frequency."""
    rng = np.random.default_rng(1)
    folder.mkdir(parents=True)
    for night in range(3):
        options = {"output": folder / f"night{night}.fil", "mjd": 60000 + night, "seed": night, "seconds": 20}
        options |= {"channels": 128, "fch1": 1500, "foff": -2, "tsamp": 0.0005, "ra": RA_DEG, "dec": DEC_DEG}
        words = [f"--{name}={value}" for name, value in options.items()]
        for turn in rng.choice(np.arange(1, 26), 8, replace=False):
            centre, snr = rng.uniform(1350, 1450), rng.uniform(15, 50)
            for part in range(rng.integers(1, 4)):
                place = f"time={turn * PERIOD_S + 0.006 * part},centre={centre - 25 * part}"
                words.append(f"--pulse={place},dm={DM},width=0.003,band=120,snr={snr * 0.7**part}")
        subprocess.run([program, "simulate", *words], check=True)


def main(folder: Path, program: str = "hodr") -> None:
    simulate(folder / "data", program)
    catalogue = folder / "known.csv"
    catalogue.write_text(f"name,ra,dec,dm\nR1,{RA_DEG},{DEC_DEG},219\n")

    run = hodr.search(folder / "data", folder / "search", telescope="effelsberg", catalogue=catalogue, **SETTINGS)
    print(f"{len(run)} candidates at DM {run['dm'].min():.1f} to {run['dm'].max():.1f}.", end=" ")
    print(f"The Galaxy gives {run['dm_galaxy'][0]:.0f}.")

    # The source's DM comes from the bursts' own, and all are then fitted at that one.
    free = hodr.fit(run).bursts
    free = free[free["components"] > 0]
    weights = free["dm_structure_error"] ** -2
    dm = float(np.average(free["dm_structure"], weights=weights))
    print(f"Structure DM {dm:.2f} ± {weights.sum() ** -0.5:.2f}.")
    fit = hodr.fit(run, folder / "fit", dm=dm, sefd=SEFD_JY)
    print(f"{len(fit.bursts)} bursts with {len(fit.components)} components,", end=" ")
    print(f"drifting by {np.nanmedian(fit.bursts['drift_mhz_per_ms']):.1f} MHz/ms.")

    # A fit has the better times, and a run knows how long it searched.
    period = hodr.period(folder / "fit", folder / "period", min_period=0.05).periods[0]
    rate = hodr.period(run, min_period=0.05).rates[0]
    print(f"Period {period['period_s']:.6f} ± {period['period_error']:.6f} s, by chance {period['chance']:.0e}.")

    completeness = hodr.inject(
        folder / "data", folder / "inject", count=120, dm=dm, width=0.003, spacing=0.3, sefd=SEFD_JY, **SETTINGS
    )
    limit = completeness.summary["fluence_50"]["value"]
    print(f"{rate['per_hour']:.0f} pulses an hour, and half of those of {limit:.2f} Jy ms would have been found.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])

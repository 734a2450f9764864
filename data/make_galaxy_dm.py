#!/usr/bin/env python3
"""Writes galaxy_dm.bin, the most DM that the Galaxy gives in each direction. It needs pygedm, and two minutes.

The file holds [latitude][longitude] little-endian 16-bit integers, in tenths of a pc/cm^3: the larger of what NE2001
(Cordes and Lazio 2002) and YMW16 (Yao, Manchester and Wang 2017) give to the Galaxy's edge. Rows are closest in the
plane, where the DM changes fastest. pipeline/results/astrometry/galaxy.cpp has the same grid.
"""

from pathlib import Path

import numpy as np
import pygedm  # type: ignore[import-not-found]

EDGE_PC = 30_000
LONGITUDES = np.arange(180) * 2.0
LATITUDES = (3 * np.sinh(np.linspace(-1, 1, 101) * np.arcsinh(90 / 3))).clip(-90, 90)


def most_dm(gl: float, gb: float) -> float:
    return max(float(pygedm.dist_to_dm(gl, gb, EDGE_PC, method=model)[0].value) for model in ("ne2001", "ymw16"))


if __name__ == "__main__":
    dms = np.array([[most_dm(gl, gb) for gl in LONGITUDES] for gb in LATITUDES])
    np.rint(10 * dms).astype("<u2").tofile(Path(__file__).with_name("galaxy_dm.bin"))

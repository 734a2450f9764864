from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Path: TypeAlias = str | PathLike[str]
_Changes: TypeAlias = dict[str, list[str]]
_Options: TypeAlias = dict[str, Any]
_Floats: TypeAlias = NDArray[np.float32]
_Whole: TypeAlias = NDArray[np.int32]

version: str
dispersion_constant: float
features: dict[str, float]

def default_settings() -> dict[str, Any]: ...
def search_files(
    files: Sequence[_Path], folder: _Path, overwrite: bool, config: _Path | None, changes: _Changes, /
) -> None: ...
def search_array(
    spectra: NDArray[Any],
    tsamp: float,
    freq_mhz: Sequence[float],
    start_mjd: float,
    folder: _Path,
    overwrite: bool,
    config: _Path | None,
    changes: _Changes,
    /,
) -> None: ...
def replay(
    inputs: Sequence[_Path],
    data: _Path,
    tsamp: float,
    low_mhz: float,
    high_mhz: float,
    folder: _Path,
    overwrite: bool,
    config: _Path | None,
    changes: _Changes,
    /,
) -> None: ...
def find_stores(run: _Path, /) -> list[Path]: ...
def trust(stores: Sequence[_Path], /) -> list[tuple[float, bool, str, float]]: ...
def link_repeaters(stores: Sequence[_Path], /) -> list[dict[int, int]]: ...
def astrometry(store: _Path, /) -> list[float]: ...
def label(hits: NDArray[np.float64], by_snr: bool, time: float, dm: float, width: float, device: str, /) -> _Whole: ...
def dbscan(
    points: _Floats, lengths: Sequence[int], eps: float, min_points: int, device: str, /
) -> tuple[_Whole, NDArray[np.uint8], _Floats, _Whole, _Whole]: ...
def kmeans(
    points: _Floats,
    k: int,
    seed: int,
    random: bool,
    centres: Sequence[float],
    tolerance: float,
    max_rounds: int,
    device: str,
    /,
) -> tuple[_Whole, _Floats, _Whole, float, int, bool]: ...
def tsne(
    points: _Floats, seed: int, perplexity: float, rounds: int, exaggeration: float, theta: float, device: str, /
) -> _Floats: ...
def fit(runs: Sequence[_Path], folder: _Path, overwrite: bool, options: _Options, /) -> int: ...
def period(inputs: Sequence[_Path], folder: _Path, overwrite: bool, options: _Options, /) -> None: ...
def inject(
    files: Sequence[_Path],
    folder: _Path,
    overwrite: bool,
    options: _Options,
    config: _Path | None,
    changes: _Changes,
    /,
) -> None: ...
def export(
    runs: Sequence[_Path], folder: _Path, overwrite: bool, options: _Options, changes: _Changes, /
) -> tuple[int, int, int]: ...
def plot(runs: Sequence[_Path], folder: _Path, overwrite: bool, options: _Options, /) -> list[Path]: ...
def waterfall(
    store: _Path | None, files: Sequence[_Path], options: _Options, changes: _Changes, /
) -> tuple[_Floats, NDArray[np.float64], float, float]: ...

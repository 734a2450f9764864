import operator
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hodr import _core
from hodr._errors import ConfigError, InputError

_DEFAULTS = _core.default_settings()


class Columns(Protocol):
    """A structured array, a DataFrame or a dict of arrays."""

    def __getitem__(self, name: str, /) -> Any: ...


@dataclass(frozen=True)
class DbscanResult:
    labels: NDArray[np.int32]  #: for each point: its cluster within its set, -1 for noise, or -2 for padding
    is_core: NDArray[np.bool_]
    centroids: NDArray[np.float64]  #: [cluster, dimension]
    counts: NDArray[np.int32]  #: [cluster]
    first_cluster: NDArray[np.int32]  #: label l of set s is cluster first_cluster[s] + l


@dataclass(frozen=True)
class KmeansResult:
    labels: NDArray[np.int32]
    centroids: NDArray[np.float64]  #: [k, dimension]
    counts: NDArray[np.int32]
    inertia: float  #: the sum of squared distances to the nearest centroids
    rounds: int
    converged: bool


def _points(points: ArrayLike, ranks: tuple[int, ...] = (2,)) -> NDArray[Any]:
    table = np.asarray(points)
    if table.ndim not in ranks or table.shape[-1] == 0 or table.dtype.kind not in "buif":
        raise InputError(
            f"The points are {table.dtype} in the shape {table.shape}. Give [point, dimension] of numbers."
        )
    return table


def _origin(table: NDArray[Any]) -> NDArray[np.float64]:
    """What to subtract, so that 32-bit floats resolve a column that lies far from zero, as MJDs do."""
    if table.dtype == np.float32 or len(table) == 0:
        return np.zeros(table.shape[1])
    sample = table[:: len(table) // 1024 + 1].astype(float)
    low, high = sample.min(axis=0), sample.max(axis=0)
    with np.errstate(invalid="ignore"):
        return np.where(np.abs(low) > high - low, low, 0.0)


def _shifted(table: NDArray[Any], origin: NDArray[np.float64]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):  # the library refuses what is too large
        return np.require(table - origin if origin.any() else table, np.float32, ("C", "A", "E"))


def _whole(name: str, value: int, bits: int = 31) -> int:
    if not 0 <= operator.index(value) < 1 << bits:
        raise ConfigError(f"{name} = {value} cannot work. Use a whole number from 0 to 2^{bits} - 1.")
    return operator.index(value)


def _column(hits: Columns, name: str) -> NDArray[np.float64] | None:
    try:
        return np.asarray(hits[name], dtype=float)
    except (KeyError, IndexError, ValueError):
        return None


def label(
    hits: Columns,
    band_mhz: tuple[float, float] | None = None,
    *,
    method: Literal["snr", "min-label"] = "snr",
    group_time: float = _DEFAULTS["group_time"],
    group_dm: float = _DEFAULTS["group_dm"],
    group_width: float = _DEFAULTS["group_width"],
    device: str = "auto",
) -> NDArray[np.int32]:
    """Labels each hit with the row of its group's brightest hit or, for "min-label", of its first.

    `hits` has the columns `time_s` (at the top of the band), `dm`, `width_s` and `snr`. `band_mhz` gives the edges of
    the band, unless there are also the columns `delay_top` and `delay_bottom` of `Run.hits`.
    """
    if method not in ("snr", "min-label"):
        raise ConfigError(f"method = {method!r} is not a way of labelling. Use snr or min-label.")
    names = ["time_s", "dm", "width_s", "snr"] + (["delay_top", "delay_bottom"] if band_mhz is None else [])
    columns: list[NDArray[np.float64]] = []
    for name in names:
        column = _column(hits, name)
        if column is None or column.ndim != 1 or (columns and len(column) != len(columns[0])):
            way_out = "Give band_mhz." if name.startswith("delay") else "Give time_s, dm, width_s and snr."
            raise InputError(f"The hits have no column {name} with a number for each. {way_out}")
        columns.append(column)
    if band_mhz is not None:
        low, high = sorted(band_mhz)
        if not 0 < low <= high:
            raise ConfigError(f"band_mhz = {band_mhz} is not a band. Give its edges in MHz.")
        delays = (0, _core.dispersion_constant * (low**-2 - high**-2))
        columns += [np.full(len(columns[0]), delay, float) for delay in delays]
    return _core.label(np.column_stack(columns), method == "snr", group_time, group_dm, group_width, device)


def dbscan(
    points: ArrayLike, eps: float, min_points: int, *, lengths: ArrayLike | None = None, device: str = "auto"
) -> DbscanResult:
    """Clusters [point, dimension] by density. A core has `min_points` within `eps`, itself included.

    [set, point, dimension] is a batch of sets. Set s has `lengths[s]` points, and its other rows are padding.
    """
    table = _points(points, (2, 3))
    batch = table if table.ndim == 3 else table[np.newaxis]
    sets, rows, dimensions = batch.shape
    sizes = np.full(sets, rows) if lengths is None else np.asarray(lengths)
    if sizes.shape != (sets,) or sizes.dtype.kind not in "ui" or ((sizes < 0) | (sizes > rows)).any():
        raise ConfigError(f"lengths = {sizes} cannot work. Give {sets} whole numbers from 0 to {rows}.")
    flat = batch.reshape(-1, dimensions)
    origin = _origin(flat if lengths is None else batch[np.arange(rows) < sizes[:, np.newaxis]])
    labels, is_core, centroids, counts, first_cluster = _core.dbscan(
        _shifted(flat, origin), sizes.tolist(), eps, _whole("min_points", min_points), device
    )
    return DbscanResult(
        labels.reshape(table.shape[:-1]),
        is_core.view(np.bool_).reshape(table.shape[:-1]),
        centroids.reshape(-1, dimensions) + origin,
        counts,
        first_cluster,
    )


def kmeans(
    points: ArrayLike,
    k: int,
    seed: int = 0,
    *,
    start: Literal["k-means++", "random"] | NDArray[Any] = "k-means++",
    tolerance: float = 1e-4,
    max_rounds: int = 500,
    device: str = "auto",
) -> KmeansResult:
    """Lloyd's iteration on [point, dimension], until at most the share `tolerance` of the points changes cluster.

    `start` may also be the first centres, as [k, dimension].
    """
    table = _points(points)
    origin = _origin(table)
    if isinstance(start, str) and start in ("k-means++", "random"):
        random, centres = start == "random", []
    elif np.shape(start) == (k, table.shape[1]):
        random, centres = False, _shifted(np.asarray(start), origin).ravel().tolist()
    else:
        raise ConfigError(f"start must be 'k-means++', 'random', or centres in the shape {(k, table.shape[1])}.")
    labels, centroids, counts, inertia, rounds, converged = _core.kmeans(
        _shifted(table, origin),
        _whole("k", k),
        _whole("seed", seed, 64),
        random,
        centres,
        tolerance,
        _whole("max_rounds", max_rounds),
        device,
    )
    return KmeansResult(labels, centroids.reshape(-1, table.shape[1]) + origin, counts, inertia, rounds, converged)


def tsne(
    points: ArrayLike,
    seed: int = 0,
    *,
    perplexity: float = 30,
    rounds: int = 750,
    exaggeration: float = 12,
    theta: float = 0.5,
    device: str = "auto",
) -> NDArray[np.float32]:
    """Embeds [point, dimension] in a plane by Barnes-Hut t-SNE, and returns [point, 2]."""
    table = _points(points)
    values = _shifted(table, _origin(table))
    flat = _core.tsne(
        values, _whole("seed", seed, 64), perplexity, _whole("rounds", rounds), exaggeration, theta, device
    )
    return flat.reshape(-1, 2)

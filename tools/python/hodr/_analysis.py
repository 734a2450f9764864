"""From runs to a catalogue. Each function does what the command of its name does, and reads back what that wrote."""

import csv
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hodr import _core
from hodr._errors import ConfigError
from hodr._run import AnyPath, Run, Table, Waterfall
from hodr._search import Value, _changes

Runs: TypeAlias = Run | AnyPath | Sequence[Run | AnyPath]
Ids: TypeAlias = int | str | Sequence[int | str] | NDArray[Any] | None
Range: TypeAlias = float | tuple[float, float] | None

_WHOLE = ("id", "components", "component", "pulses", "pass", "injected", "found")
_TEXT = ("file", "source", "clock", "fate", "reason", "property")


@dataclass(frozen=True)
class Fit:
    """The tables of `fit`, as structured arrays in which an empty cell is NaN."""

    bursts: Table
    components: Table
    failed: int  #: observations whose data could not be read; the log says why
    _text: bytes = field(repr=False)  # bursts.csv, whose times have more digits than a float


@dataclass(frozen=True)
class Periods:
    """The tables of `period`."""

    periods: Table  #: the most convincing source first
    rates: Table
    waiting_times: Table


@dataclass(frozen=True)
class Completeness:
    """The results of `inject`."""

    injections: Table
    bins: Table  #: completeness.csv
    fluences: Table | None  #: fluence.csv, if there is one
    summary: dict[str, Any]  #: completeness.json


@dataclass(frozen=True)
class Exported:
    """What `export` wrote."""

    candidates: int
    files: int
    failed: int  #: observations


def _paths(inputs: Runs) -> list[AnyPath]:
    items = [inputs] if isinstance(inputs, Run | str | os.PathLike) else inputs
    return [item.path if isinstance(item, Run) else item for item in items]


def _list(values: Any) -> list[Any] | None:
    return None if values is None else np.atleast_1d(values).tolist()


def _ids(ids: Any) -> list[str] | None:
    if ids is not None and np.size(ids) == 0:
        raise ConfigError("ids is empty. Give the ids of some candidates, or None for all.")
    return None if ids is None else [str(one) for one in np.ravel(ids).tolist()]


@contextmanager
def _folder(output: AnyPath | None) -> Iterator[Path]:
    if output is not None:
        yield Path(output)
        return
    with TemporaryDirectory(prefix="hodr-") as scratch:
        yield Path(scratch)


def _read(path: Path) -> Table:
    with path.open(newline="", encoding="utf-8", errors="surrogateescape") as file:
        names, *rows = csv.reader(file)
    table = np.empty(
        len(rows), [(name, object if name in _TEXT else int if name in _WHOLE else float) for name in names]
    )
    for name, cells in zip(names, zip(*rows, strict=True), strict=False):
        table[name] = cells if name in _TEXT else [float(cell or "nan") for cell in cells]
    return table


def fit(
    runs: Runs,
    output: AnyPath | None = None,
    *,
    overwrite: bool = False,
    dm: float | None = None,
    sefd: float | None = None,
    npol: int = 2,
    telescope: str | None = None,
    ids: Ids = None,
    min_snr: float | None = None,
    data: AnyPath | None = None,
    mask: bool = True,
    threads: int | None = None,
    format: str = "png",
    dpi: float | None = None,
    plot_dm: float | None = None,
    plot_seconds: float | None = None,
    plot_band: tuple[float, float] | None = None,
    plot_samples: int | None = None,
    plot_channels: int | None = None,
) -> Fit:
    """Fits each burst in the raw data. The pictures and the arrival times are written only to a folder `output`."""
    options = locals() | {"ids": _ids(ids), "format": "none" if output is None else format}
    with _folder(output) as folder:
        failed = _core.fit(_paths(runs), folder, overwrite, options)
        bursts = folder / "bursts.csv"
        return Fit(_read(bursts), _read(folder / "components.csv"), failed, bursts.read_bytes())


def period(
    inputs: Runs | Fit | Sequence[Fit | AnyPath] | None = None,
    output: AnyPath | None = None,
    *,
    time_s: Sequence[float] | NDArray[Any] | None = None,
    mjd: Sequence[float] | NDArray[Any] | None = None,
    overwrite: bool = False,
    min_period: float | None = None,
    max_period: float | None = None,
    telescope: str | None = None,
    column: str | None = None,
    threads: int | None = None,
) -> Periods:
    """Looks for each source's period: in runs, fits or tables, or else in one array, `time_s` or `mjd`."""
    options = locals().copy()
    if sum(given is not None for given in (inputs, time_s, mjd)) != 1:
        raise ConfigError("Give one of inputs, time_s and mjd.")
    with _folder(output) as folder, _folder(None) as scratch:
        if inputs is None:
            inputs = scratch / "times.csv"
            times = np.ravel(np.asarray(mjd if time_s is None else time_s, float))
            np.savetxt(inputs, times, "%.13f", header="mjd" if time_s is None else "time_s", comments="")
        given = list(inputs) if isinstance(inputs, Sequence) and not isinstance(inputs, Run | str) else [inputs]
        paths: list[AnyPath] = []
        for number, item in enumerate(given):
            if isinstance(item, Fit):
                paths.append(table := scratch / f"bursts-{number}.csv")
                table.write_bytes(item._text)
            else:
                paths += _paths(item)
        _core.period(paths, folder, overwrite, options)
        return Periods(*(_read(folder / f"{name}.csv") for name in ("periods", "rates", "waiting_times")))


def inject(
    files: AnyPath | Sequence[AnyPath],
    output: AnyPath | None = None,
    *,
    overwrite: bool = False,
    config: AnyPath | None = None,
    count: int | None = None,
    seed: int | None = None,
    spacing: float | None = None,
    sefd: float | None = None,
    npol: int = 2,
    snr: Range = None,
    dm: Range = None,
    width: Range = None,
    bandwidth: Range = None,
    centre: Range = None,
    scattering: Range = None,
    drift: Range = None,
    **settings: Value,
) -> Completeness:
    """Adds pulses to files as they are read, and counts what a search with these settings finds.

    Each property of the pulses is one value or a pair (low, high).
    """
    options = locals().copy()
    for name in ("snr", "dm", "width", "bandwidth", "centre", "scattering", "drift"):
        options[name] = _list(options[name])
    with _folder(output) as folder:
        _core.inject(_paths(files), folder, overwrite, options, config, _changes(settings))
        fluences = folder / "fluence.csv"
        return Completeness(
            _read(folder / "injections.csv"),
            _read(folder / "completeness.csv"),
            _read(fluences) if fluences.exists() else None,
            json.loads((folder / "completeness.json").read_bytes()),
        )


def export(
    runs: Runs,
    output: AnyPath,
    *,
    to: str,
    overwrite: bool = False,
    data: AnyPath | None = None,
    ids: Ids = None,
    rejected: bool = False,
    min_snr: float | None = None,
    min_dm: float | None = None,
    max_dm: float | None = None,
    top: int | None = None,
    by: str = "snr",
    hide_known: bool = False,
    label: str | None = None,
    at: tuple[float, float, float] | None = None,
    margin: float | None = None,
    cuts: bool = False,
    mask: bool | AnyPath | Sequence[AnyPath] = True,
    voevent: Mapping[str, str | float] | None = None,
    dm: float | Sequence[float] | NDArray[Any] | None = None,
    whole: bool = False,
    raw: bool = False,
    samples: int = 1,
    channels: int = 1,
    **settings: Value,
) -> Exported:
    """Writes the candidates of runs, or the whole data of runs or files, in the format `to` of another tool.

    `mask=False` keeps what the run masked. For whole data, `mask` may instead name files of further masks.
    """
    options = locals() | {"ids": _ids(ids), "voevent": [f"{key}={value}" for key, value in (voevent or {}).items()]}
    options |= {"dm": _list(dm), "mask": mask is not False}
    if not isinstance(mask, bool):
        settings["mask"] = mask
    return Exported(*_core.export(_paths(runs), output, overwrite, options, _changes(settings)))


def plot(
    runs: Runs,
    output: AnyPath,
    *,
    overwrite: bool = False,
    format: str = "png",
    dpi: float | None = None,
    best: int | None = None,
    by: str = "snr",
    hide_known: bool = False,
    rejected: bool = False,
    ids: Ids = None,
) -> list[Path]:
    """Draws the candidates and the overview, and returns their files."""
    return _core.plot(_paths(runs), output, overwrite, locals() | {"ids": _ids(ids)})


def waterfall(
    files: AnyPath | Sequence[AnyPath],
    first_s: float,
    end_s: float,
    *,
    dm: float = 0,
    samples: int = 1,
    channels: int = 1,
    normalise: bool = True,
    **settings: Value,
) -> Waterfall:
    """A stretch of one observation, dedispersed at `dm`, with `samples` by `channels` averaged into a cell.

    Times are those of the highest channel. The settings that say how to read a file, `zap` and `mask` are heeded.
    """
    return Waterfall.of(*_core.waterfall(None, _paths(files), locals(), _changes(settings)))

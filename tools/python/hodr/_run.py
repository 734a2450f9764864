import json
import math
import os
import sqlite3
import weakref
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from hodr import _core
from hodr._errors import ConfigError, InputError

AnyPath: TypeAlias = str | os.PathLike[str]
Table: TypeAlias = NDArray[np.void]

_HIT = np.dtype([("time_s", "<f8")] + [(name, "<f4") for name in ("dm", "width_s", "snr", "delay_top", "delay_bottom")])
_MASK = np.dtype([("first_sample", "<i8"), ("end_sample", "<i8"), ("first_channel", "<i4"), ("end_channel", "<i4")])
_WHOLE = ("id", "members", "sample", "beam", "repeater", "family", "observation")
_TEXT = ("file", "reason", "known", "label")
_TRUST = ("false_per_hour", "false_is_limit", "label", "fetch")
_TYPES: dict[str, Any] = dict.fromkeys(_WHOLE, np.int64) | dict.fromkeys(_TEXT, object)
_TYPES |= {"measured": bool, "false_is_limit": bool}
_COLUMNS = (
    *("id", "reason", "members", "mjd", "sample", "time_s", "snr", "snr_boxcar", "dm", "dm_error", "width_s"),
    *("freq_low_mhz", "freq_high_mhz", *_core.features, "measured", "beam", "file", "known", "repeater"),
    *("family", "map_x", "map_y", "observation", "mjd_bary", "gl_deg", "gb_deg", "dm_galaxy", *_TRUST),
)

_CANDIDATES = """
    SELECT candidates.*, event IS NOT NULL AS measured, beam, file, coalesce(known, '') AS known,
        coalesce(repeater, 0) AS repeater, family, map_x, map_y, ? AS observation
    FROM candidates JOIN header LEFT JOIN sources USING (id) LEFT JOIN families USING (id) ORDER BY id"""


@dataclass(frozen=True)
class Cutout:
    """A candidate's dedispersed spectrum, in units of the noise of one cell."""

    values: NDArray[np.float32]  #: [band, bin], the highest frequency first
    first_s: float  #: when the first bin begins, in the highest channel
    bin_s: float


@dataclass(frozen=True)
class Waterfall:
    """A dedispersed stretch of the raw data."""

    values: NDArray[np.float32]  #: [row, bin], the highest frequency first; NaN where masked or outside the data
    freq_mhz: NDArray[np.float64]  #: of each row
    first_s: float  #: when the first bin begins, in the highest channel
    bin_s: float

    @classmethod
    def of(cls, values: NDArray[np.float32], freq_mhz: NDArray[np.float64], first_s: float, bin_s: float) -> Self:
        """From values that are not yet in rows."""
        return cls(values.reshape(len(freq_mhz), -1), freq_mhz, first_s, bin_s)

    @property
    def time_s(self) -> NDArray[np.float64]:
        """The middle of each bin."""
        return self.first_s + self.bin_s * np.arange(0.5, self.values.shape[1], dtype=np.float64)


def _query(store: Path, sql: str, *values: object) -> tuple[list[str], list[tuple[Any, ...]]]:
    """The column names and the rows. The library has already found the store at rest, so this takes no lock."""
    try:
        with closing(sqlite3.connect(f"{store.absolute().as_uri()}?immutable=1", uri=True)) as database:
            database.text_factory = os.fsdecode
            cursor = database.execute(sql, values)
            return [column[0] for column in cursor.description], cursor.fetchall()
    except sqlite3.Error as error:
        raise InputError(f"Cannot read {store}: {error}. Search again.") from error


def _candidates_of(store: Path, observation: int) -> Table:
    """A feature that an older store lacks is 0 or NaN, as it is in the tables that are made from that store."""
    names, rows = _query(store, _CANDIDATES, observation)
    table = np.zeros(len(rows), [(name, _TYPES.get(name, np.float64)) for name in _COLUMNS])
    for name, absent in _core.features.items():
        table[name] = absent
    for name, column in zip(names, zip(*rows, strict=True), strict=False):
        if name in _COLUMNS:
            table[name] = [-1 if value is None else value for value in column] if name in _WHOLE else column
    *table["mjd_bary"], table["gl_deg"], table["gb_deg"], table["dm_galaxy"] = _core.astrometry(store)
    return table


def _read_candidates(stores: Sequence[Path]) -> Table:
    table = np.concatenate([_candidates_of(store, number) for number, store in enumerate(stores)])
    for name, column in zip(_TRUST, zip(*_core.trust(stores), strict=True), strict=False):
        table[name] = column
    if len(stores) > 1:
        numbers = _core.link_repeaters(stores)
        table["repeater"] = [
            numbers[observation].get(id, 0) for observation, id in table[["observation", "id"]].tolist()
        ]
    return table


class Run(Sequence[dict[str, Any]]):
    """A run's results. As a sequence it is the accepted candidates, and `run["snr"]` is a column of them.

    `pandas.DataFrame` takes the run itself, `candidates` or `rejected`.
    """

    path: Path
    candidates: Table  #: the accepted ones, as a structured array
    rejected: Table
    summary: dict[str, Any]  #: summary.json; empty if there is none

    def __init__(self, path: AnyPath, *, cleanup: Callable[[], None] | None = None) -> None:
        """`cleanup` is called when the run is no longer used."""
        self.path = Path(path).absolute()
        self._stores = _core.find_stores(self.path)
        table = _read_candidates(self._stores)
        self.candidates = table[table["reason"] == ""]
        self.rejected = table[table["reason"] != ""]
        summary = self.path / "summary.json"
        self.summary = json.loads(summary.read_bytes()) if summary.is_file() else {}
        if cleanup is not None:
            weakref.finalize(self, cleanup)

    def __len__(self) -> int:
        return len(self.candidates)

    @overload
    def __getitem__(self, key: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, key: slice) -> list[dict[str, Any]]: ...
    @overload
    def __getitem__(self, key: str) -> NDArray[Any]: ...
    def __getitem__(self, key: int | slice | str) -> dict[str, Any] | list[dict[str, Any]] | NDArray[Any]:
        if isinstance(key, str):
            return self.candidates[key]
        if isinstance(key, slice):
            return [self[row] for row in range(len(self))[key]]
        # Rows with empty cells compare equal only if they share one NaN.
        values = (
            math.nan if isinstance(value, float) and math.isnan(value) else value
            for value in self.candidates[key].item()
        )
        return dict(zip(self.candidates.dtype.names or (), values, strict=True))

    def __repr__(self) -> str:
        return f"<hodr.Run {str(self.path)!r}: {len(self)} accepted, {len(self.rejected)} rejected>"

    def hits(self, observation: int = 0) -> Table:
        """The raw hits, which `label` takes, with times from the start of the file."""
        hits = self._records(observation, "hits", _HIT)
        hits["time_s"] += self._start_s(observation)
        return hits

    def masks(self, observation: int = 0) -> Table:
        """The rectangles of samples and channels that were left out. Their ends are not included."""
        return self._records(observation, "masks", _MASK)

    def cutout(self, id: int, observation: int = 0) -> Cutout:
        """The picture of the candidate with this `id`, accepted or rejected."""
        store = self._stores[observation]
        columns = "bands, bins, first_s, bin_s, zero, step, levels"
        _, rows = _query(store, f"SELECT {columns} FROM candidates JOIN cutouts USING (event) WHERE id = ?", int(id))
        if not rows:
            raise ConfigError(f"{store} has no measured candidate with id = {id}. Take one from the id column.")
        bands, bins, first_s, bin_s, zero, step, levels = rows[0]
        values = zero + step * np.frombuffer(levels, np.uint8).reshape(bands, bins)
        return Cutout(values.astype(np.float32), first_s + self._start_s(observation), bin_s)

    def waterfall(
        self,
        id: int | None = None,
        observation: int = 0,
        *,
        time_s: float | None = None,
        seconds: float | None = None,
        dm: float | None = None,
        samples: int = 1,
        channels: int = 1,
        normalise: bool = True,
        mask: bool = True,
        data: AnyPath | None = None,
    ) -> Waterfall:
        """`seconds` of the raw data about a candidate, or about `time_s`, dedispersed at `dm`.

        By default these are 20 of the candidate's widths, its time and its DM. A cell is the mean of `samples` by
        `channels`, in units of its noise if `normalise`. `mask` leaves out what the search did, and `data` is the
        folder of files that were moved.
        """
        store = self._stores[observation]
        if id is not None:
            columns = "time_s, dm, width_s, (freq_low_mhz + freq_high_mhz) / 2, freq_mhz"
            _, rows = _query(store, f"SELECT {columns} FROM candidates JOIN header WHERE id = ?", int(id))
            if not rows:
                raise ConfigError(f"{store} has no candidate with id = {id}. Take one from the id column.")
            own_s, own_dm, width_s, middle_mhz, centres = rows[0]
            dm = own_dm if dm is None else dm
            if middle_mhz and centres:  # at another DM, the middle of its band stays in the middle
                own_s += (
                    (own_dm - dm) * _core.dispersion_constant * (middle_mhz**-2 - np.frombuffer(centres).max() ** -2)
                )
            time_s = own_s if time_s is None else time_s
            seconds = 20 * width_s if seconds is None else seconds
        if time_s is None or seconds is None:
            raise ConfigError("A waterfall needs its place. Give a candidate's id, or time_s and seconds.")
        options = locals() | {"first_s": time_s - seconds / 2, "end_s": time_s + seconds / 2}
        return Waterfall.of(*_core.waterfall(store, [], options, {}))

    def _records(self, observation: int, column: str, dtype: np.dtype[np.void]) -> Table:
        _, rows = _query(self._stores[observation], f"SELECT {column} FROM stretches ORDER BY rowid")
        return np.frombuffer(bytearray().join(blob for (blob,) in rows), dtype)

    def _start_s(self, observation: int) -> float:
        """Format 1 counts from the first sample that was searched."""
        sql = "SELECT (user_version = 1) * first_sample * tsamp FROM search JOIN header JOIN pragma_user_version"
        _, rows = _query(self._stores[observation], sql)
        return float(rows[0][0])


def open_run(path: AnyPath) -> Run:
    """Opens a folder of results, or a run.sqlite."""
    return Run(path)

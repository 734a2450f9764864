import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hodr import _core
from hodr._errors import ConfigError, InputError
from hodr._run import AnyPath, Run

Value: TypeAlias = float | int | bool | AnyPath | Iterable[int | AnyPath]

_SEARCHED_IN_PLACE = [np.dtype(name) for name in ("u1", "i1", "u2", "i2", "f4")]


def default_settings() -> dict[str, Any]:
    """Every keyword that `search` takes as a setting, with its default."""
    return _core.default_settings()


def _changes(settings: Mapping[str, Value]) -> dict[str, list[str]]:
    def text(item: object) -> str:
        return os.fspath(item) if isinstance(item, os.PathLike) else str(item)

    return {
        name: [text(item) for item in value]
        if isinstance(value, Iterable) and not isinstance(value, str)
        else [text(value)]
        for name, value in settings.items()
    }


def _run_into(output: AnyPath | None, work: Callable[[AnyPath], None]) -> Run:
    if output is not None:
        work(output)
        return Run(output)
    scratch = TemporaryDirectory(prefix="hodr-")
    try:
        work(scratch.name)
        return Run(scratch.name, cleanup=scratch.cleanup)
    except BaseException:
        scratch.cleanup()
        raise


def _frequencies(channels: int, freq_mhz: ArrayLike | None, fch1: float | None, foff: float | None) -> list[float]:
    if freq_mhz is None and fch1 is not None and foff is not None:
        return [fch1 + foff * channel for channel in range(channels)]
    if freq_mhz is None or fch1 is not None or foff is not None:
        raise ConfigError("An array needs its channels' frequencies. Give either freq_mhz, or fch1 and foff.")
    centres = np.asarray(freq_mhz, dtype=float)
    if centres.shape != (channels,):
        raise InputError(
            f"The array has {channels} channels, but freq_mhz has the shape {centres.shape}. "
            "Give one frequency for each column of a [time, channel] array."
        )
    return [float(centre) for centre in centres]


def search(
    source: AnyPath | Sequence[AnyPath] | NDArray[Any],
    output: AnyPath | None = None,
    *,
    overwrite: bool = False,
    config: AnyPath | None = None,
    tsamp: float | None = None,
    freq_mhz: ArrayLike | None = None,
    fch1: float | None = None,
    foff: float | None = None,
    start_mjd: float | None = None,
    **settings: Value,
) -> Run:
    """Searches a file, a list of files, or a [time, channel] array of power.

    The results go to the folder `output`, or else to a temporary one that lasts as long as the `Run`.
    Any setting is a keyword, as in `dm_max=1000`, and overrides the TOML file `config`.

    An array needs `tsamp` in seconds, and its channels' centres in MHz: either all as `freq_mhz`, or the first and
    the step as `fch1` and `foff`. `start_mjd` is when it begins.
    """
    changes = _changes(settings)
    if not isinstance(source, np.ndarray):
        if any(given is not None for given in (tsamp, freq_mhz, fch1, foff, start_mjd)):
            raise ConfigError("A file has its own header. Give tsamp, frequencies and start_mjd only with an array.")
        files = [source] if isinstance(source, str | os.PathLike) else list(source)
        return _run_into(output, lambda folder: _core.search_files(files, folder, overwrite, config, changes))

    if source.ndim != 2 or source.dtype.kind not in "buif":
        raise InputError(f"The array holds {source.dtype} in the shape {source.shape}. Give [time, channel] of power.")
    if tsamp is None:
        raise ConfigError("An array needs its sample time. Give tsamp, in seconds.")
    start = start_mjd or 0.0
    if not 0 <= start < 1e6:
        raise ConfigError(f"start_mjd = {start} is not an MJD. Use 0 to 1e6.")
    centres = _frequencies(source.shape[1], freq_mhz, fch1, foff)
    if np.ma.is_masked(source):
        source = np.ma.filled(source.astype(np.float32), np.nan)
    spectra = np.require(source, source.dtype if source.dtype in _SEARCHED_IN_PLACE else np.float32, ("C", "A", "E"))
    return _run_into(
        output, lambda folder: _core.search_array(spectra, tsamp, centres, start, folder, overwrite, config, changes)
    )


def replay(
    inputs: Run | AnyPath | Sequence[AnyPath],
    output: AnyPath | None = None,
    *,
    overwrite: bool = False,
    config: AnyPath | None = None,
    data: AnyPath = "",
    tsamp: float = 0,
    band_mhz: tuple[float, float] = (0, 0),
    **settings: Value,
) -> Run:
    """Groups, sifts and thresholds again, from stored runs or other tools' tables, as `hodr replay` does."""
    named = inputs.path if isinstance(inputs, Run) else inputs
    paths = [named] if isinstance(named, str | os.PathLike) else list(named)
    low, high = sorted(band_mhz)
    changes = _changes(settings)
    return _run_into(
        output, lambda folder: _core.replay(paths, data, tsamp, low, high, folder, overwrite, config, changes)
    )

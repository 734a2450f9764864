"""A blind search for single radio pulses, and the clustering that it uses, on a GPU or the CPU."""

from hodr import _core
from hodr._cluster import DbscanResult, KmeansResult, dbscan, kmeans, label, tsne
from hodr._errors import ConfigError, DeviceError, Error, InputError, OutputError
from hodr._run import Cutout, Run, open_run
from hodr._search import default_settings, replay, search

__version__: str = _core.version

__all__ = [
    "ConfigError",
    "Cutout",
    "DbscanResult",
    "DeviceError",
    "Error",
    "InputError",
    "KmeansResult",
    "OutputError",
    "Run",
    "dbscan",
    "default_settings",
    "kmeans",
    "label",
    "open_run",
    "replay",
    "search",
    "tsne",
]

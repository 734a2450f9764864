"""A blind search for single radio pulses, and the clustering that it uses, on a GPU or the CPU."""

from hodr import _core
from hodr._analysis import Completeness, Exported, Fit, Periods, export, fit, inject, period, plot, waterfall
from hodr._cluster import DbscanResult, KmeansResult, dbscan, kmeans, label, tsne
from hodr._errors import ConfigError, DeviceError, Error, InputError, OutputError
from hodr._run import Cutout, Run, Waterfall, open_run
from hodr._search import default_settings, replay, search

__version__: str = _core.version

__all__ = [
    "Completeness",
    "ConfigError",
    "Cutout",
    "DbscanResult",
    "DeviceError",
    "Error",
    "Exported",
    "Fit",
    "InputError",
    "KmeansResult",
    "OutputError",
    "Periods",
    "Run",
    "Waterfall",
    "dbscan",
    "default_settings",
    "export",
    "fit",
    "inject",
    "kmeans",
    "label",
    "open_run",
    "period",
    "plot",
    "replay",
    "search",
    "tsne",
    "waterfall",
]

"""The backend of `pip install .`: scikit-build-core, with the compilers and libraries that `./run` installs.

The wheel then carries those libraries. With HODR_TOOLS=system it is built with, and loads, the machine's own instead.
"""

import os
import subprocess

from scikit_build_core import build
from scikit_build_core.build import build_sdist, get_requires_for_build_sdist

__all__ = ["build_sdist", "build_wheel", "get_requires_for_build_sdist", "get_requires_for_build_wheel"]

Config = dict[str, str | list[str]] | None


def _use_own_tools() -> None:
    if os.environ.get("HODR_TOOLS") == "system":
        return
    listing = subprocess.run(["bash", "run", "exec", "env", "-0"], stdout=subprocess.PIPE, check=True).stdout
    os.environb.update(
        entry.partition(b"=")[::2] for entry in listing.split(b"\0") if entry and not entry.startswith(b"PYTHONPATH=")
    )
    # These replace conda's own arguments, which would hide the Python that the wheel is for.
    os.environ["CMAKE_ARGS"] = "-DHODR_PACK_LIBRARIES=ON -DHODR_CCACHE=ON"


def get_requires_for_build_wheel(config_settings: Config = None) -> list[str]:
    _use_own_tools()
    return build.get_requires_for_build_wheel(config_settings)


def build_wheel(wheel_directory: str, config_settings: Config = None, metadata_directory: str | None = None) -> str:
    _use_own_tools()
    architectures = os.environ.get("HODR_CUDA_ARCHS", "").replace(",", " ").split()
    config = {"cmake.define.CMAKE_CUDA_ARCHITECTURES": ";".join(architectures), **(config_settings or {})}
    return build.build_wheel(wheel_directory, config, metadata_directory)

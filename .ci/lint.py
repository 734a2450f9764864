"""Checks the given files, or all of them, with clang-format, clang-tidy, ruff and mypy. `./run lint` calls it."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from includes import INCLUDE, ROOT, SUFFIXES, Includes, point_one_way, project_files, read_includes

TOOLS = Path(sys.executable).parent


def passes(tool: str, *arguments: str | Path) -> bool:
    """Runs a checker, and prints what it says if it fails."""
    result = subprocess.run([TOOLS / tool, *arguments], cwd=ROOT, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(f"{result.stdout}{result.stderr}{tool} failed", flush=True)
    return result.returncode == 0


def python_flags() -> list[str]:
    """Has mypy use the packages of the environment that builds hodr, whose Python may be newer than its own."""
    return [
        "--native-parser",
        "--python-executable",
        f"{os.environ['CONDA_PREFIX']}/bin/python",
        "--python-version=3.13",
    ]


def clang_flags(command: str, cuda: bool, stubs: Path) -> list[str]:
    """What clang needs from a GCC or nvcc command line, and where the environment keeps its standard headers."""
    prefix = Path(os.environ["CONDA_PREFIX"])
    triple = "x86_64-conda-linux-gnu"
    flags = ["-std=c++20", f"--target={triple}", f"--gcc-toolchain={prefix}", f"--sysroot={prefix / triple}/sysroot"]
    words = iter(shlex.split(command))
    for word in words:
        if word == "-isystem":
            flags += [word, next(words)]
        elif word.startswith(f"-I{prefix}"):
            flags += ["-isystem", word[2:]]
        elif word.startswith(("-I", "-D")):
            flags.append(word)
    if cuda:
        flags += ["-xcuda", "--cuda-host-only", "--cuda-gpu-arch=sm_90", "-nocudalib", "-Wno-unknown-cuda-version"]
        flags += [f"--cuda-path={prefix}/targets/x86_64-linux", "-isystem", str(stubs)]
    return flags


@dataclass(frozen=True)
class Unit:
    """One run of the compiler."""

    path: Path
    command: str
    sources: frozenset[Path]  # the project's .cpp or .cu files that it holds

    @property
    def precompiled(self) -> Path | None:
        """The header that CMake precompiles for it."""
        found = re.search(r"-include (\S+cmake_pch\.hxx)", self.command)
        return Path(found[1]) if found else None


def read_units() -> list[Unit]:
    units = []
    for entry in json.loads((ROOT / "build/compile_commands.json").read_text()):
        path = Path(entry["file"]).resolve()
        held = [ROOT / name for name in INCLUDE.findall(path.read_text())] if "Unity" in path.parts else [path]
        sources = frozenset(file.relative_to(ROOT) for file in held if ROOT in file.parents)
        units.append(Unit(path, entry["command"], sources))
    return units


def reached(files: Iterable[Path], includes: Includes) -> set[Path]:
    """These files, and all that they include."""
    found = set(files)
    while more := {name for file in found for name in includes.get(file, [])} - found:
        found |= more
    return found


def choose_units(files: list[Path], units: list[Unit], includes: Includes) -> list[Unit]:
    """The units that hold these sources, and one for each header that those leave out. The largest come first."""
    reach = {unit: reached(unit.sources, includes) for unit in units}
    size = {unit: sum((ROOT / file).stat().st_size for file in reach[unit] if file in includes) for unit in units}
    chosen = [unit for unit in units if not unit.sources.isdisjoint(files)]
    for file in files:
        users = [unit for unit in units if file in reach[unit]]
        if users and set(users).isdisjoint(chosen):
            beside = [unit for unit in users if any(source.parent == file.parent for source in unit.sources)]
            chosen.append(min(beside or users, key=size.__getitem__))
    return sorted(chosen, key=size.__getitem__, reverse=True)


def tidy(files: list[Path], includes: Includes) -> bool:
    """Runs clang-tidy on the build's own units, with its precompiled headers made again for clang."""
    units = read_units()
    chosen = choose_units(files, units, includes)
    if left_out := set(files) - reached((source for unit in chosen for source in unit.sources), includes):
        print(f"Not in the build: {', '.join(map(str, sorted(left_out)))}. The lint needs a build with CUDA.")
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        folder = Path(name)
        # clang's CUDA prelude includes this header of cuRAND, which hodr does not use.
        (folder / "curand_mtgp32_kernel.h").touch()

        def flags(unit: Unit) -> list[str]:
            return clang_flags(unit.command, unit.path.suffix == ".cu", folder)

        def precompile(header: Path) -> list[str]:
            maker = next(unit for unit in units if unit.path == header.resolve().with_suffix(".hxx.cxx"))
            result = folder / f"{header.parent.name}.pch"
            passes("clang-22", "-xc++-header", header, "-fpch-instantiate-templates", "-o", result, *flags(maker))
            return ["-include-pch", str(result)]

        def check(unit: Unit) -> bool:
            header = unit.precompiled
            extra = [] if not header else made[header].result() if header in made else ["-include", str(header)]
            return passes("clang-tidy", "--quiet", "--config-file=.clang-tidy", unit.path, "--", *flags(unit), *extra)

        uses = Counter(unit.precompiled for unit in chosen)
        made = {header: pool.submit(precompile, header) for header, count in uses.items() if header and count > 2}
        results = list(pool.map(check, chosen))
    return all(results) and not left_out


def main() -> int:
    files = [Path(name).resolve().relative_to(ROOT) for name in sys.argv[1:]] or project_files()
    files = [file for file in files if (ROOT / file).is_file()]  # a list of changes also names what was deleted
    sources = [file for file in files if file.suffix in SUFFIXES]
    python = [file for file in files if file.suffix in {".py", ".pyi"}]
    typed = [file for file in python if file.parts[0] != "tests"]
    includes = read_includes()
    results = [
        point_one_way(includes),
        not sources or passes("clang-format", "--dry-run", "--Werror", *sources),
        not python or passes("ruff", "format", "--check", "--line-length=120", *python),
        not python or passes("ruff", "check", "--line-length=120", *python),
        not typed or passes("mypy", "--strict", *python_flags(), *typed),
        tidy(sources, includes),
    ]
    print(f"Lint {'passed' if all(results) else 'failed'} on {len(sources) + len(python)} files.")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

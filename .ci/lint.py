"""Checks the given files, or all of them, with clang-format, clang-tidy, ruff and mypy. `./run lint` calls it."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(sys.executable).parent
UNITS = {".cpp", ".cu"}
HEADERS = {".hpp", ".h", ".cuh"}
COMMON_HEADER = re.compile(r"^#include <(\w+|(?:spdlog|tbb|catch2)/[\w/.]+)>", re.MULTILINE)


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


def precompile(units: list[Path], flags: tuple[str, ...], header: Path) -> list[str]:
    """Parses once the library headers that many of these units include, which halves clang-tidy's time.

    Returns the flags that use the result. The compiler, which does without it, still finds a missing include.
    """
    counts = Counter(name for unit in units for name in set(COMMON_HEADER.findall(unit.read_text())))
    names = sorted(name for name, count in counts.items() if count >= 3)
    if len(units) < 4 or "-xcuda" in flags or not names:
        return []
    header.write_text("".join(f"#include <{name}>\n" for name in names))
    result = header.with_suffix(".pch")
    made = passes("clang-22", "-xc++-header", header, "-fpch-instantiate-templates", "-o", result, *flags)
    return ["-include-pch", str(result)] if made else []


def tidy(units: list[Path]) -> bool:
    """Headers are checked through the files that include them."""
    database = json.loads((ROOT / "build/compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in database}
    if unknown := [str(unit) for unit in units if unit not in commands]:
        print(f"Not in the build: {', '.join(unknown)}. Run ./run build first, with CUDA.", flush=True)
        return False
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        # clang's CUDA prelude includes this header of cuRAND, which hodr does not use.
        Path(folder, "curand_mtgp32_kernel.h").touch()
        alike = defaultdict(list)
        for unit in units:
            alike[tuple(clang_flags(commands[unit], unit.suffix == ".cu", Path(folder)))].append(unit)
        headers = [Path(folder, f"{number}.hpp") for number in range(len(alike))]
        checks = [
            pool.submit(passes, "clang-tidy", "--quiet", unit, "--", *flags, *precompiled)
            for flags, precompiled in zip(alike, pool.map(precompile, alike.values(), alike, headers), strict=True)
            for unit in alike[flags]
        ]
        results = [check.result() for check in checks]
    return all(results)


def main() -> int:
    files = [Path(name).resolve() for name in sys.argv[1:]]
    if not files:
        listed = subprocess.check_output(["git", "ls-files", "-zco", "--exclude-standard"], cwd=ROOT, text=True)
        files = [ROOT / name for name in listed.split("\0") if (ROOT / name).is_file()]
    sources = [file for file in files if file.suffix in UNITS | HEADERS]
    python = [file for file in files if file.suffix in {".py", ".pyi"}]
    typed = [file for file in python if ROOT / "tests" not in file.parents]
    results = [
        not sources or passes("clang-format", "--dry-run", "--Werror", *sources),
        not python or passes("ruff", "format", "--check", "--line-length=120", *python),
        not python or passes("ruff", "check", "--line-length=120", *python),
        not typed or passes("mypy", "--strict", *python_flags(), *typed),
        tidy([file for file in sources if file.suffix in UNITS]),
    ]
    print(f"Lint {'passed' if all(results) else 'failed'} on {len(sources) + len(python)} files.")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

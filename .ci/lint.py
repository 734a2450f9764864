"""Checks the given files, or all of them, with clang-format, clang-tidy, ruff and mypy. `./run lint` calls it."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(sys.executable).parent
UNITS = {".cpp", ".cu"}
HEADERS = {".hpp", ".h", ".cuh"}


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


def tidy(units: list[Path]) -> bool:
    """Headers are checked through the files that include them."""
    database = json.loads((ROOT / "build/compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in database}
    with tempfile.TemporaryDirectory() as stubs, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        # clang's CUDA prelude includes this header of cuRAND, which hodr does not use.
        Path(stubs, "curand_mtgp32_kernel.h").touch()

        def check(unit: Path) -> bool:
            if unit not in commands:
                print(f"{unit} is not in the build. Run ./run build first, with CUDA.", flush=True)
                return False
            flags = clang_flags(commands[unit], unit.suffix == ".cu", Path(stubs))
            return passes("clang-tidy", "--quiet", unit, "--", *flags)

        results = list(pool.map(check, units))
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

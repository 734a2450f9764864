"""Checks that includes point one way. Run by itself, it prints every breach."""

import re
import subprocess
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SUFFIXES = {".cpp", ".cu", ".hpp", ".h", ".cuh"}
INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)
# A part may include itself and those of a lower rank.
RANKS = {
    "hd": 0,
    "kernels": 1,
    "pipeline/base": 2,
    "pipeline/input": 3,
    "pipeline/search": 4,
    "pipeline/results": 5,
    "pipeline/analysis": 6,
    "pipeline/live": 7,
    "pipeline/batch": 7,
    "tools": 8,
    "tests": 9,
    "bench": 10,
    "examples": 10,
}

Includes = dict[Path, list[Path]]


def project_files() -> list[Path]:
    """All that git tracks or would add, relative to the root."""
    listed = subprocess.check_output(["git", "ls-files", "-zco", "--exclude-standard"], cwd=ROOT, text=True)
    return sorted(Path(name) for name in listed.split("\0") if (ROOT / name).is_file())


def read_includes() -> Includes:
    """What each source includes in quotation marks."""
    sources = [file for file in project_files() if file.suffix in SUFFIXES]
    return {file: [Path(name) for name in INCLUDE.findall((ROOT / file).read_text())] for file in sources}


def part_of(file: Path) -> str:
    return "/".join(file.parts[: 2 if file.parts[0] == "pipeline" else 1])


def breaches(includes: Includes) -> Iterator[str]:
    """Finds includes that point up the ranks and, among the rest, circles of folders."""
    links: dict[Path, dict[Path, str]] = {file.parent: {} for file in includes}
    for file, names in includes.items():
        part = part_of(file)
        if part not in RANKS:
            yield f"{file} is in none of {', '.join(RANKS)}."
            continue
        for name in names:
            other = part_of(name)
            if other == "data":
                continue
            if name not in includes:
                yield f"{file} includes {name}, which is no path from the project's root."
            elif other != part and RANKS.get(other, 0) >= RANKS[part]:
                yield f"{file} includes {name}, but {part} may not use {other}."
            elif name.parent != file.parent:
                links[file.parent].setdefault(name.parent, f"{file} includes {name}")
    while circle := find_circle(links):
        steps = [links[folder].pop(included) for included, folder in pairwise(circle)]
        yield f"Folders include each other: {'; '.join(reversed(steps))}."


def find_circle(links: dict[Path, dict[Path, str]]) -> list[Path]:
    try:
        TopologicalSorter(links).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []


def point_one_way(includes: Includes) -> bool:
    """Prints the breaches, if there are any."""
    found = list(breaches(includes))
    for breach in found:
        print(breach, flush=True)
    return not found


if __name__ == "__main__":
    sys.exit(0 if point_one_way(read_includes()) else 1)

"""Runs the manual's walk-throughs as a reader would type them."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"


def commands(page, start="", end=None):
    """The shell commands of a page, from the words `start` up to the words `end`."""
    text = (DOCS / page).read_text()
    text = text[text.index(start) : text.index(end) if end else None]
    return "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))


def follow(script, program, folder):
    """Runs the commands in one shell, with `program` as hodr, and returns what they printed. All must succeed."""
    ending = "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n"
    with tempfile.TemporaryDirectory() as path:
        Path(path, "hodr").symlink_to(program.resolve())
        options = {"cwd": folder, "env": os.environ | {"PATH": f"{path}:{os.environ['PATH']}"}, "timeout": 300}
        return subprocess.check_output(["bash", "-ec", ending + script], text=True, **options)

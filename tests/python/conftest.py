import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def program():
    """The path of the hodr command."""
    return Path(os.environ.get("HODR_PROGRAM", ROOT / "build/hodr"))


@pytest.fixture(scope="session")
def command(program):
    """Runs hodr with the given words, checks its exit status, and returns the finished process."""

    def run(*words, status=0, **options):
        done = subprocess.run([program, *map(str, words)], capture_output=True, text=True, check=False, **options)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def gpu(program, command, tmp_path_factory):
    """Skips the test if there is no GPU, and fails it if there is one that does not work."""
    path = tmp_path_factory.mktemp("gpu") / "noise.fil"
    command("simulate", "-o", path, "--seconds", 0.1)
    words = [program, "search", path, "-o", path.with_name("out"), "--dm-max", "10", "--device", "cuda"]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if missing := re.search("Cannot use cuda: .*(no NVIDIA driver|there is no GPU|built without CUDA)", done.stderr):
        pytest.skip(missing[0])
    assert done.returncode == 0, done.stderr
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Makes a case for each device."""
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


@pytest.fixture(scope="session")
def recording():
    """Finds a real recording by its name under $HODR_TEST_DATA, or skips the test."""

    def find(name):
        path = Path(os.environ.get("HODR_TEST_DATA", "/nonexistent")) / name
        if not path.is_file():
            pytest.skip(f"{name} is not in $HODR_TEST_DATA")
        return path

    return find

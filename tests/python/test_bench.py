"""What `hodr bench` prints hangs together. How fast the machine is, is not tested."""

import re
import subprocess

import pytest


@pytest.fixture(scope="module")
def data(command, tmp_path_factory):
    path = tmp_path_factory.mktemp("bench") / "one.fil"
    shape = ["--channels", 64, "--foff", -5, "--tsamp", 0.001, "--seconds", 4]
    command("simulate", "-o", path, *shape, "--pulse", "time=2,dm=200,width=0.004,snr=30")
    return path


def test_a_file_is_repeated_and_each_stage_is_timed(command, data):
    said = command("bench", data, "--seconds", 20, "--dm-max", 300, "--device", "cpu").stdout
    for stage in ("read", "condition", "dedisperse"):
        rate, limit, share = map(float, re.search(rf"{stage} +\S+ +(\S+) G\S+ +(\S+) G\S+ +(\d+) %", said).groups())
        assert share == pytest.approx(100 * rate / limit, abs=1 + 6 * (1 + rate / limit) / limit)
    assert "5 candidates" in said


def test_beams_are_fed_in_real_time(program, data):
    words = [program, "bench", data, "--beams", "2", "--live-seconds", "8", "--dm-max", "300", "--device", "cpu"]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    # One beam has the pulse at 6 s and the other at 4 s; what comes while they learn the noise does not count.
    alerts, median = re.search(r"2 beams: (\d+) alerts, after (\S+) s", done.stdout).groups()
    assert int(alerts) in (2, 3)
    assert float(median) > 0.2
    assert (done.returncode == 0) == done.stdout.endswith(": held\n")


@pytest.mark.parametrize(("words", "named"), [(["--setup", "htur"], "htru"), (["--beams", "0"], "--beams")])
def test_bad_options_are_named(command, words, named):
    assert named in command("bench", *words, status=2).stderr

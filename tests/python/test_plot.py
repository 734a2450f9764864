"""The files that `hodr plot` draws."""

import shutil
import sqlite3
import struct
import zlib
from xml.etree import ElementTree

import numpy as np
import pytest

SET_UP = ["--channels", 64, "--fch1", 1498, "--foff", -4, "--tsamp", 0.001]
PULSES = [
    "time=1,dm=100,width=0.004,snr=20",
    "time=2,dm=300,width=0.006,snr=60,centre=1310,band=60",
    "time=3,dm=20,width=0.003,snr=25",  # under --dm-min in the replay
]


@pytest.fixture(scope="module")
def folder(command, tmp_path_factory):
    """Holds `run`, with two accepted candidates and one rejected, and `empty`."""
    here = tmp_path_factory.mktemp("plot")
    command("simulate", "-o", "<a>&.fil", "--seconds", 4, *SET_UP, *[f"--pulse={pulse}" for pulse in PULSES], cwd=here)
    command("search", "<a>&.fil", "-o", "searched", "--dm-max", 600, "--threshold", 9, "--device", "cpu", cwd=here)
    command("replay", "searched", "-o", "run", "--dm-min", 50, cwd=here)
    command("replay", "searched", "-o", "empty", "--threshold", 100, cwd=here)
    return here


@pytest.fixture
def plot(command, folder, tmp_path):
    """Draws with no display, fonts or environment, and returns the names of the files."""

    def draw(*words, status=0):
        done = command("plot", *words, "-o", tmp_path / "out", status=status, cwd=folder, env={})
        return done.stderr if status else sorted(path.name for path in (tmp_path / "out").iterdir())

    return draw


def pixels(path):
    """Reads an RGBA PNG whose lines are not filtered."""
    data = path.read_bytes()
    assert data.startswith(b"\x89PNG\r\n\x1a\n")
    width, height = struct.unpack(">II", data[16:24])
    packed, at = b"", 8
    while at < len(data):
        size, kind = struct.unpack(">I4s", data[at : at + 8])
        packed += data[at + 8 : at + 8 + size] * (kind == b"IDAT")
        at += size + 12
    lines = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(height, 1 + 4 * width)
    assert not lines[:, 0].any()
    return lines[:, 1:].reshape(height, width, 4).astype(int)


def test_the_pulse_is_drawn_at_its_time_and_frequency(plot, tmp_path):
    assert plot("run", "--dpi", 72) == ["candidate-000001.png", "candidate-000002.png", "overview.png"]
    picture = pixels(tmp_path / "out/candidate-000002.png")
    assert picture.shape == (531, 270, 4)
    assert (picture[..., 3] == 255).all()
    assert (picture[:55, :, 0] < 128).sum() > 200  # the caption

    def bright(panel):
        """Where the yellow of a panel is, in shares of its height from the top and of its width."""
        return (
            np.argwhere((panel[..., 0] > 170) & (panel[..., 1] > 200) & (panel[..., 2] < 90)).mean(axis=0)
            / panel.shape[:2]
        )

    assert bright(picture[132:264, 43:225]) == pytest.approx([(1500 - 1310) / 256, 0.5], abs=0.04)
    assert bright(picture[269:378, 43:225]) == pytest.approx([0.5, 0.5], abs=0.04)


def test_pdf_and_svg(plot, tmp_path):
    plot("run", "--format", "PDF", "--best", 1)
    names = plot("run", "--format", "svg", "--best", 1, "--rejected")
    assert names == [
        "candidate-000002.pdf",
        "candidate-000002.svg",
        "candidate-000003.svg",
        "overview.pdf",
        "overview.svg",
    ]
    for name in names:
        path = tmp_path / "out" / name
        if path.suffix == ".pdf":
            assert path.read_bytes().startswith(b"%PDF") and path.read_bytes().rstrip().endswith(b"%%EOF")
        else:
            root = ElementTree.parse(path).getroot()
            assert root.get("width") in {"270pt", "540pt"}
            assert root.findall(".//{*}image") and root.findall(".//{*}path")


def test_an_empty_run_has_an_overview(plot, tmp_path):
    assert plot("empty") == ["overview.png"]
    assert pixels(tmp_path / "out/overview.png").shape[1] == 1125


def test_many_runs_and_a_table(command, folder, plot):
    (folder / "other.csv").write_text("time_s,dm,snr,width_s\n1.0,50,99,0.001\n")
    command("replay", "other.csv", "-o", "table", cwd=folder)
    assert plot("empty", "table", "run", "--best", 2) == ["0003-<a>&-candidate-000002.png", "overview.png"]


def test_a_name_that_is_long_and_not_utf8(folder, plot, tmp_path):
    shutil.copy(folder / "run/run.sqlite", tmp_path)
    with sqlite3.connect(tmp_path / "run.sqlite") as store:
        store.execute("UPDATE header SET source_name = CAST(? AS TEXT)", [b"\xff\0\n<b>" * 50])
    store.close()
    assert plot(tmp_path, "--format", "svg", "--id", "3,1") == ["candidate-000001.svg", "candidate-000003.svg"]
    ElementTree.parse(tmp_path / "out/candidate-000001.svg")


def test_pictures_are_replaced_only_on_request(plot, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/overview.png").write_text("mine")
    assert "--overwrite" in plot("run", status=1)
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["mine"]
    assert len(plot("run", "--overwrite")) == 3
    assert pixels(tmp_path / "out/overview.png").size > 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--format", "jpg"], "jpg"),
        (["--dpi", "100000"], "100000"),
        (["--best=-1"], "-1"),
        (["--id", "77"], "77"),
        (["--id", "one"], "one"),
        (["--id", "1", "--best", "2"], "--best"),
    ],
)
def test_bad_usage_is_named_and_draws_nothing(plot, tmp_path, words, cause):
    assert cause in plot("run", *words, status=2)
    assert list(tmp_path.iterdir()) == []

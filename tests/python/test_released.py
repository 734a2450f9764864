"""What release 0.1.0 stored opens whole. data/make_results_of_release.sh made it."""

import json
import math
import tarfile
from pathlib import Path

import hodr
import pytest
from streams import SET_UP, check_books, table

pytest_plugins = ["streams"]

PACKED = Path(__file__).resolve().parents[2] / "data/results-0.1.0.tar.xz"
SKY = [*SET_UP, "--ra", 80, "--dec", 10]
ACCEPTED = {"search": 2, "survey": 3, "ingest": 2}  # in the complete runs


def pulses(*times):
    return [f"--pulse=time={at},dm=200,width=0.004,snr=25" for at in times]


@pytest.fixture(autouse=True)
def old(tmp_path, monkeypatch):
    with tarfile.open(PACKED) as packed:
        packed.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def runs_of(name):
    return sorted(path.parent for path in Path(name).rglob("run.sqlite"))


def rows_of(name, file):
    return [row for run in runs_of(name) for row in table(run / file)]


def assert_holds(new, old, but=()):
    """The new rows have every cell of the old ones."""
    assert len(new) == len(old)
    for now, then in zip(new, old, strict=True):
        assert {key: now[key] for key in then if key not in but} == {key: then[key] for key in then if key not in but}


@pytest.mark.parametrize("name", ACCEPTED)
def test_an_unchanged_replay_gives_the_rows(command, name):
    command("replay", name, "-o", "again")
    assert len(rows_of(name, "candidates.csv")) == ACCEPTED[name]
    for file in ("candidates.csv", "rejected.csv", "masks.csv"):
        assert_holds(rows_of("again", file), rows_of(name, file))
    command("replay", name, "-o", "sifted", "--threshold", 9)
    assert {row["score"] for run in ("again", "sifted") for row in rows_of(run, "candidates.csv")} == {""}


@pytest.mark.parametrize("name", ACCEPTED)
def test_the_report_the_exports_and_python_have_every_candidate(command, name):
    rows = rows_of(name, "candidates.csv")
    command("report", name, "-o", "page.html")
    page = Path("page.html").read_text()
    assert all(row["mjd"] in page for row in rows)
    command("export", name, "--to", "voevent", "-o", "events")
    assert len(list(Path("events").rglob("*.xml"))) == len(rows)
    run = hodr.open_run(name)
    assert list(run["snr"]) == pytest.approx([float(row["snr"]) for row in rows], abs=1e-3)
    assert list(run["time_s"]) == pytest.approx([float(row["time_s"]) for row in rows], abs=1e-8)
    assert len(run.rejected) == len(rows_of(name, "rejected.csv"))
    assert all(math.isnan(score) for score in run["score"])  # that release had none
    assert run.cutout(1).values.max() > 3
    assert run.hits()["snr"].max() > 15


def test_python_opens_old_and_new_runs_as_one_table(command):
    Path("both").mkdir()
    Path("search").rename("both/a-old")
    command("simulate", "-o", "new.fil", *SKY, "--seconds", 2, *pulses(1))
    new = hodr.search("new.fil", "both/b-new", dm_max=300)
    both = hodr.open_run("both")
    assert both.candidates.dtype == new.candidates.dtype == hodr.open_run("both/a-old").candidates.dtype
    assert list(both["observation"]) == [0, 0, 1]
    assert list(both["line_ratio"]) == [0, 0, new[0]["line_ratio"]]
    assert list(both["dm_galaxy"]) == [new[0]["dm_galaxy"]] * 3


def test_the_export_for_heimdall_is_the_same(command):
    command("export", "search", "--to", "heimdall", "-o", "cands")
    assert [(p.name, p.read_text()) for p in Path("cands").iterdir()] == [
        (p.name, p.read_text()) for p in Path("heimdall").iterdir()
    ]


@pytest.mark.parametrize("change", [["--threshold", 12], ["--group", "dbscan"]])
@pytest.mark.parametrize("with_data", [True, False])
def test_a_changed_replay_finds_the_pulses(command, change, with_data):
    impulse = "--pulse=time=7,dm=0,width=0.004,snr=25"
    command("simulate", "-o", "a.fil", *SKY, "--seconds", 8, "--mjd", 60000, *pulses(2, 5), impulse)
    command("replay", "search", "-o", "again", *change, *(["--data", "."] if with_data else []))
    assert [float(row["time_s"]) for row in table(Path("again/candidates.csv"))] == pytest.approx([2, 5], abs=0.004)


def test_a_run_that_began_late_keeps_its_times_in_a_replay(command):
    (draft,) = Path("ingest/.live").glob("*.sqlite")
    command("replay", draft, "-o", "again")
    command("replay", "again", "-o", "twice", "--threshold", 9)
    for run in (hodr.open_run(path) for path in (draft, "again", "twice")):
        hits = run.hits()
        assert hits["time_s"][hits["snr"] > 15].min() == pytest.approx(24, abs=0.1)
        assert (run[0]["time_s"], run[0]["measured"]) == (pytest.approx(24, abs=0.004), True)
        assert 23 < run.cutout(run[0]["id"]).first_s < 24


def test_ingest_goes_on_in_the_folder_of_one_that_was_killed(command, ingest):
    out = Path("ingest")
    listed = table(out / "candidates.csv")
    command("simulate", "-o", "a.fil", *SKY, "--seconds", 50, "--mjd", 60002, "--seed", 3, *pulses(4, 14, 24, 34, 47))
    running = ingest("-", "-o", out, "--rotate", 20)
    running.write(Path("a.fil").read_bytes())
    running.ends()
    running.says("Going on from there")
    rows = table(out / "candidates.csv")
    assert_holds(rows[: len(listed)], listed)
    assert [float(row["time_s"]) for row in rows] == pytest.approx([4, 14, 24, 34, 47], abs=0.004)
    assert [int(row["id"]) for row in rows] == sorted({int(row["id"]) for row in rows})
    assert rows[-1]["gl_deg"]
    assert check_books(out, 50)["lost_s"] == 0
    assert len(hodr.open_run(out)) == 5
    assert json.loads((runs_of(out)[1] / "summary.json").read_text())["accepted"] == 1

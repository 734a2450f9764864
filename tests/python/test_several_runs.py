"""Naming the candidates and the data of several observations, in the commands and in Python."""

import inspect
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import hodr
import pytest
from streams import SET_UP, SETTINGS, table


@pytest.fixture(autouse=True)
def two(command, tmp_path, monkeypatch):
    """two/b and two/b-2, from files of one name and size."""
    monkeypatch.chdir(tmp_path)
    for night in (1, 2):
        Path(f"camp/n{night}").mkdir(parents=True)
        pulses = [f"--pulse=time={at},dm=200,width=0.004,snr=25" for at in (1, 2, 4)]
        command("simulate", "-o", f"camp/n{night}/b.fil", *SET_UP, "--seconds", 5, "--mjd", 60000 + night, *pulses)
    command("search", "camp", "-o", "two", *SETTINGS)


def labels(path):
    return [row["label"] for row in table(Path(path))]


def test_a_moved_tree_is_found(command):
    Path("camp").rename("camp2")
    assert "--data" in command("fit", "two", status=1).stderr
    assert len(hodr.fit("two", data="camp2").bursts) == 6


def test_an_id_may_name_its_observation_everywhere(command):
    command("fit", "two", "-o", "fit", "--id", "b-2:1")
    assert [(row["file"], row["id"]) for row in table(Path("fit/bursts.csv"))] == [("camp/n2/b.fil", "1")]
    assert "Drew 1 picture" in command("plot", "two", "--id", "b-2:1").stderr
    assert len(hodr.fit("two", ids=["b-2:1", 3]).bursts) == 3
    assert len(hodr.plot("two", "plots", ids="b:1,2")) == 2
    assert hodr.export("two", "cuts", to="fil", ids=["b-2:1"]).candidates == 1
    assert len(hodr.plot("two", "best", by="score", best=1)) == 2
    with pytest.raises(hodr.ConfigError, match="snr or score"):
        hodr.export("two", "best", to="fil", by="luck")


def test_python_has_every_option_of_the_commands(command):
    for name in ("fit", "period", "inject", "export", "plot"):
        keywords = set(inspect.signature(getattr(hodr, name)).parameters) | {"id", "help", "quiet", "verbose"}
        keywords |= {"list", *hodr.default_settings()} if "settings" in keywords else set()
        flags = re.findall(r"^\s+(?:-\w,? )?\[? ?--(?:no-)?([\w-]+)", command(name, "--help").stdout, re.MULTILINE)
        assert len(flags) > 5
        assert {flag.replace("-", "_") for flag in flags} <= keywords, name


def test_a_period_is_found_in_a_fit_but_not_in_raw_data(command):
    (row,) = hodr.period(hodr.fit("two/b")).periods
    assert row["pulses"] == 3
    assert repr(row) == repr((hodr.fit("two/b", "fit"), hodr.period("fit"))[1].periods[0])
    assert "Search it first" in command("period", "camp/n1/b.fil", "-o", "period", status=1).stderr


def test_labels_reach_the_table_above_a_run_and_heed_its_folder(command):
    Path("labels.csv").write_text("folder,id,label\nb-2,2,real\n")
    assert "none of its rows" in command("label", "two/b", "--labels", "labels.csv", status=1).stderr
    command("label", "two", "--labels", "labels.csv")
    Path("labels.csv").write_text("id,label\n1,rfi\n")
    command("label", "two/b", "--labels", "labels.csv")
    assert labels("two/candidates.csv") == ["interference", "", "", "", "real", ""]


def test_labels_reach_the_table_of_an_ingest(command):
    with Path("camp/n1/b.fil").open() as stream:
        command("ingest", "-", "-o", "live", "--rotate", 3, *SETTINGS, stdin=stream)
    rows = table(Path("live/candidates.csv"))
    for label in ("real", ""):
        Path("labels.csv").write_text(f"id,label\n{rows[2]['id']},{label}\n")
        assert "The run's store, tables" in command("label", "live", "--labels", "labels.csv").stderr
        rows[2]["label"] = label
        assert table(Path("live/candidates.csv")) == rows


def test_all_times_in_a_store_count_from_the_start_of_the_file():
    run = hodr.search("camp/n1/b.fil", "late", start=3, dm_max=400, threshold=10, device="cpu")
    with closing(sqlite3.connect("late/run.sqlite")) as store:
        for name in ("candidates", "events", "groups", "measurements"):
            (time_s,) = store.execute(f"SELECT time_s FROM {name} ORDER BY snr DESC").fetchone()
            assert time_s == pytest.approx(4, abs=0.02), name
        assert store.execute("SELECT min(first_s) FROM cutouts").fetchone()[0] > 3
    hits = run.hits()
    assert hits["time_s"][hits["snr"].argmax()] == pytest.approx(4, abs=0.02)
    assert 3 < run.cutout(run[0]["id"]).first_s < 4

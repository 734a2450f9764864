import fcntl
import os
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from surveys import QUICK, observe, observe_many, rows, summary, wait_for


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def searched(folder):
    return [entry["file"] for entry in summary(folder)["observations"]]


def table(folder):
    return Path(folder, "candidates.csv").read_bytes()


def test_a_folder_stands_for_the_data_under_it(command):
    for name in ["b.fil", "a.FIL", "night/a.fil", ".hidden/c.fil", "._b.fil", "results/cut.fil"]:
        observe(f"data/{name}")
    Path("data/notes.txt").write_text("cloudy")
    Path("data/night/loop").symlink_to("..")
    Path("data/night/latest.fil").symlink_to("../b.fil")
    Path("data/gone.fil").symlink_to("nowhere")
    done = command("search", "data", "./data/b.fil", "-o", "data/results", *QUICK, status=1)
    assert searched("data/results") == ["data/a.FIL", "data/b.fil", "data/night/a.fil"]
    assert [entry["file"] for entry in summary("data/results")["failed"]] == ["data/gone.fil"]
    assert "notes.txt" in done.stderr
    assert "named twice" in done.stderr
    Path("empty").mkdir()
    assert "holds no .fil" in command("search", "empty", "-o", "none", status=1).stderr


def test_a_list_names_files_and_folders(command):
    for name in ["a b.fil", "#1.fil", "night/c.fil", "d.fil"]:
        observe(name)
    Path("list.txt").write_bytes(b'\xef\xbb\xbf# tonight\r\n\r\n  "a b.fil" \r\n#1.fil\r\nnight\r\n')
    command("search", "d.fil", "--list", "list.txt", "-o", "out", *QUICK)
    assert searched("out") == ["d.fil", "a b.fil", "#1.fil", "night/c.fil"]
    assert "--list" in command("search", "list.txt", "-o", "none", status=1).stderr
    Path("list.txt").write_text("\n")
    assert "empty" in command("search", "--list", "list.txt", "-o", "none", status=1).stderr


def test_the_same_command_searches_only_what_is_new_or_mended(command):
    observe_many("data", 3)
    Path("data/bad.fil").write_text("not data")
    search = ["search", "data", "-o", "out", *QUICK]
    command(*search, status=1)
    first = table("out")
    assert {(row["version"], row["settings"]) for row in rows("out")} == {
        (summary("out")["version"], "dm_max=300 width_max=0.05 bands=1")
    }
    assert "accepted" not in command(*search, "--threads", "1", status=1).stderr
    assert table("out") == first

    assert "threshold = 7.0, not 8.0" in command(*search, "--threshold", "8", status=1).stderr
    fewer = command("search", "data/beam000.fil", "data/beam001.fil", "-o", "out", *QUICK, status=1)
    assert "beam002.fil" in fewer.stderr
    assert table("out") == first

    observe("data/bad.fil", [(1, 100, 20, 3)])
    observe("data/new.fil", [(1, 100, 20, 3)])
    assert command(*search).stderr.count("accepted") == 2
    assert len(rows("out")) == 5

    observe("data/new.fil", [(1.2, 100, 20, 3)])
    assert 'new.fil" changed' in command(*search, status=1).stderr
    assert command(*search, "--overwrite").stderr.count("accepted") == 5


def test_a_search_that_is_killed_again_and_again_ends_with_the_same_table(command, program):
    observe_many("data", 24)
    command("search", "data", "-o", "whole", *QUICK, "--threads", "1")
    search = ["search", "data", "-o", "out", *QUICK]
    for sign in [".unfinished", "beam002", "beam007/run.sqlite", "beam012/summary.json", "beam023/candidates.csv"]:
        with subprocess.Popen([program, *search], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as running:
            wait_for(lambda path=f"out/{sign}": os.path.lexists(path) or running.poll() is not None, sign)
            running.kill()
    command(*search)
    assert table("out") == table("whole")
    assert len(rows("out")) == 24

    # As a kill leaves them while the drafts are being moved into place.
    for folder in [Path("out"), Path("out/beam005")]:
        (folder / ".unfinished").mkdir(exist_ok=True)
        (folder / "summary.json").rename(folder / ".unfinished/summary.json")
    assert command(*search).stderr.count("accepted") == 1
    assert table("out") == table("whole")


def test_a_folder_may_grow_by_an_observation_or_by_a_part_of_one(command):
    search = ["search", "data", "-o", "out", *QUICK]
    observe("data/a.fil", [(1, 100, 20, 3)])
    command(*search)
    observe("data/b.fil", [(1, 150, 20, 3)], mjd=60000 + 2 / 86400)
    assert "joined with 1 more file" in command(*search).stderr
    assert [round(float(row["time_s"])) for row in rows("out")] == [1, 3]
    observe("data/c.fil", [(1, 200, 20, 3)], mjd=60001.0)
    assert command(*search).stderr.count("accepted") == 1
    assert [row["folder"] for row in rows("out")] == ["a", "a", "c"]
    assert not Path("out/run.sqlite").exists()
    observe("data/d.fil", [(1, 250, 20, 3)], mjd=60001 + 2 / 86400)
    assert command(*search).stderr.count("accepted") == 1
    command("search", "data", "-o", "whole", *QUICK)
    assert table("out") == table("whole")
    command("search", "data", "-o", "apart", *QUICK, "--no-join")
    assert [row["folder"] for row in rows("apart")] == ["a", "b", "c", "d"]


def test_files_joined_with_cat_keep_their_own_dates(command):
    observe("a.fil", [(1, 100, 20, 3)])
    observe("b.fil", [(0.5, 200, 20, 3)], mjd=60001.0)
    Path("ab.fil").write_bytes(Path("a.fil").read_bytes() + Path("b.fil").read_bytes())
    command("search", "ab.fil", "-o", "out", *QUICK)
    command("search", "a.fil", "b.fil", "-o", "apart", *QUICK)
    assert [(row["mjd"], row["snr"]) for row in rows("out")] == [(row["mjd"], row["snr"]) for row in rows("apart")]
    assert "(2 files)" in command("export", "out", "--to", "fil", "-o", "cuts").stderr


def test_a_file_that_needs_too_much_memory_is_named_and_the_rest_go_on(command):
    observe_many("data", 2)
    huge = ["--channels", 16384, "--fch1", 800, "--foff=-0.0244", "--tsamp", 1e-5, "--seconds", 0.01]
    command("simulate", "-o", "data/a.fil", *huge)

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    done = command("search", "data", "-o", "out", "--device", "cpu", "--threads", 1, status=1, preexec_fn=limit)
    (failed,) = summary("out")["failed"]
    assert "memory" in failed["error"]
    assert failed["file"] == "data/a.fil" and "data/a.fil" in done.stderr
    assert len(rows("out")) == 2


def test_an_interrupted_replay_of_many_runs_goes_on_from_any_folder(command, monkeypatch):
    observe_many("data", 3)
    Path("known.csv").write_text("name,ra,dec,dm\nA,1,2,3\n")
    command("search", "data", "-o", "run", *QUICK, "--catalogue", "known.csv")
    monkeypatch.chdir("data")
    replay = ["replay", "../run", "-o", "out", "--threshold", 8]
    command(*replay)
    whole = table("out")
    assert "already holds" in command(*replay, status=1).stderr
    shutil.rmtree("out/beam002")
    for name in ["summary.json", "candidates.csv", "report.html"]:
        Path("out", name).unlink()
    assert "threshold = 8.0, not 9.0" in command(*replay[:-1], 9, status=1).stderr
    assert command(*replay).stderr.count("accepted") == 1
    assert table("out") == whole


def test_search_replay_and_ingest_keep_each_other_out_of_a_folder(command, program):
    observe("a.fil", [(1, 100, 20, 3)])
    command("search", "a.fil", "-o", "run", *QUICK)
    ingest = ["ingest", "-", "-o", "out", *QUICK]
    with subprocess.Popen([program, *ingest], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as running:
        wait_for(Path("out/ledger.csv").exists, "the ledger")
        for words in (["search", "a.fil", *QUICK], ["replay", "run"]):
            assert "Another hodr" in command(*words, "-o", "out", "--overwrite", status=1).stderr
        running.communicate(Path("a.fil").read_bytes())
    assert len(rows("out")) == 1
    Path("out/.unfinished").mkdir()
    with open("out/.unfinished/lock", "w") as as_a_search_holds_it:
        fcntl.flock(as_a_search_holds_it, fcntl.LOCK_EX)
        assert "Another hodr" in command(*ingest, status=1, stdin=subprocess.DEVNULL).stderr


def preloading(name):
    """The options that run hodr with a C file of these tests in front of the C library."""
    compiler = os.environ.get("CC") or shutil.which("cc") or pytest.skip("there is no C compiler")
    subprocess.run([compiler, "-shared", "-fPIC", Path(__file__).with_name(name), "-o", "shim.so", "-ldl"], check=True)
    return {"env": os.environ | {"LD_PRELOAD": os.path.abspath("shim.so"), "ASAN_OPTIONS": "verify_asan_link_order=0"}}


@pytest.mark.parametrize("words", [["search", "a.fil"], ["ingest", "a.fil", "--idle", 0.1]], ids=["search", "ingest"])
def test_all_of_a_run_is_on_the_disk_before_it_is_marked_complete(command, words):
    observe("a.fil", [(1, 100, 20, 3)])
    said = command(*words, "-o", "out", *QUICK, **preloading("log_syncs.c")).stderr.splitlines()
    (marker,) = Path("out").rglob("summary.json")
    before, run = said[: said.index(f"renamed {marker}")], marker.parent.resolve()
    assert {f"flushed {run}/.unfinished/{file.name}" for file in run.glob("[!.]*")} <= set(before)
    assert before[-1] == f"flushed {run}"


def test_a_file_system_without_locks_will_do(command):
    without = preloading("without_locks.c")
    observe("a.fil", [(1, 100, 20, 3)])
    command("search", "a.fil", "-o", "out", *QUICK, **without)
    command("replay", "out", "-o", "again", **without)
    assert len(rows("again")) == 1


def test_triggers_are_not_appended_to_data_by_any_name(command, program):
    observe("a.fil", [(1, 100, 20, 3)])
    command("search", "a.fil", "-o", "run", *QUICK)
    Path("link").symlink_to("a.fil")
    Path("series.dat").write_bytes(b"{" + np.ones(99, "f4").tobytes())
    for name in ["a.fil", "link", "series.dat"]:
        before = Path(name).read_bytes()
        assert "other than JSON" in command("replay", "run", "-o", "out", "--trigger", name, status=1).stderr
        assert Path(name).read_bytes() == before
    Path("log").write_text("Tonight\n")
    with open("log", "a") as log:
        subprocess.run([program, "replay", "run", "-o", "out", "--trigger", "/dev/stdout"], stdout=log, check=True)
    assert '{"mjd"' in Path("log").read_text()


def test_an_id_may_name_its_observation(command):
    observe_many("data", 3)
    command("search", "data", "-o", "run", *QUICK)
    ids = [row["id"] for row in rows("run")]
    chosen = f"beam000:{ids[0]},data/beam002.fil:{ids[2]}"
    command("export", "run", "--to", "voevent", "-o", "events", "--id", chosen)
    assert sorted(os.listdir("events")) == [f"beam000_{ids[0]}.xml", f"beam002_{ids[2]}.xml"]
    for wrong, said in [("beam009:1", "No observation is named"), ("beam001:999", "beam001.fil has the id 999")]:
        assert said in command("export", "run", "--to", "voevent", "-o", "none", "--id", wrong, status=2).stderr


def write_plan(command, *words):
    """Does what the script of a submission does, short of calling sbatch."""
    script = command("submit", *words, "--dry-run").stdout
    subprocess.run(["sh"], input=script[: script.index("\nEND\n") + 5], text=True, check=True)
    return script


def test_a_dry_run_balances_by_size_and_writes_nothing(command):
    for name, seconds in {"a": 200, "b": 2, "c": 100, "d": 60}.items():
        observe(f"data/{name}.fil", seconds=seconds)
    words = ["data", "-o", "out", "--tasks", "2", "--device", "cuda", "--sbatch", "-A frb", "--sbatch-search=-pgpu"]
    script = command("submit", *words, "--dry-run").stdout
    assert not Path("out").exists()
    assert [line.split()[1] for line in script.splitlines() if line.startswith("  task")] == ["0", "0", "1", "1"]
    array, merge = (line for line in script.splitlines() if "$(sbatch" in line)
    assert "--array=0-1" in array
    assert "--gres=gpu:1 -A frb -pgpu" in array
    assert "-A frb" in merge
    assert "gpu" not in merge
    assert "Nothing was submitted" in command("submit", *words, env={"PATH": "/nonexistent"}, status=1).stderr


def test_what_a_lost_task_left_is_reported_and_then_submitted_alone(command):
    observe_many("data", 4)
    words = ["data", "-o", "out", "--tasks", "2", *QUICK]
    write_plan(command, *words)
    command("submit", "--plan", "out/hodr-slurm/plan", "--task", "0")
    command("submit", "--plan", "out/hodr-slurm/plan", "--task", "2", status=2)
    shutil.copytree("out", "by-hand")
    command("report", "by-hand")
    assert command("search", "data", "-o", "by-hand", *QUICK).stderr.count("accepted") == 2
    command("submit", "--plan", "out/hodr-slurm/plan", "--merge", status=1)
    assert ["task 1 ended" in entry["error"] for entry in summary("out")["failed"]] == [True, True]
    assert write_plan(command, *words).count("  task") == 2
    for job in [["--task", "0"], ["--task", "1"], ["--merge"]]:
        command("submit", "--plan", "out/hodr-slurm/plan", *job)
    assert len(rows("out")) == 4
    assert table("out") == table("by-hand")

    assert "threshold" in command("submit", *words, "--threshold", "30", "--dry-run", status=1).stderr
    write_plan(command, *words, "--overwrite")
    assert command("submit", "--plan", "out/hodr-slurm/plan", "--task", "0").stderr.count("accepted") == 2
    assert command("submit", "--plan", "out/hodr-slurm/plan", "--task", "0").stderr.count("accepted") == 0


def test_a_file_split_in_time_gives_the_candidates_of_the_whole(command):
    random = np.random.default_rng(1)
    times = [*random.uniform(1, 1258, 150), 419.9, 420, 420.2, 840]
    pulses = [(t, random.uniform(20, 280), random.uniform(9, 40), random.choice([1, 3, 8, 20])) for t in times]
    observe("long.fil", pulses, seconds=1260, dropout=(810, 815))
    settings = [*QUICK, "--zap", "3"]
    command("search", "long.fil", "-o", "whole", *settings)
    assert write_plan(command, "long.fil", "-o", "out", "--tasks", "3", *settings).count("  task") == 3
    for job in [["--task", "2"], ["--task", "0"], ["--task", "1"], ["--merge"]]:
        command("submit", "--plan", "out/hodr-slurm/plan", *job)
    shutil.move("long.fil", "moved.fil")
    command("replay", "out/long", "-o", "replayed")

    assert len(rows("whole")) > 140
    for folder in ["out/long", "replayed"]:
        for name in ["candidates.csv", "rejected.csv"]:
            for ours, whole in zip(rows(folder, name), rows("whole", name), strict=True):
                assert (ours["id"], ours.get("reason")) == (whole["id"], whole.get("reason"))
                assert float(ours["snr"]) == pytest.approx(float(whole["snr"]), rel=0.005)
                assert float(ours["time_s"]) == pytest.approx(float(whole["time_s"]), abs=0.0005)
                assert float(ours["dm"]) == pytest.approx(float(whole["dm"]), abs=0.5)
    for key in ["seconds_read", "seconds_searched", "bandwidth_mhz", "masked_share", "accepted"]:
        assert summary("out/long")[key] == pytest.approx(summary("whole")[key], rel=1e-3)
    assert summary("out/long")["seconds_searched"] < 1256


@pytest.mark.parametrize(("dropout", "found"), [((0, 470), 1), ((170, 900), 2), ((0, 900), 0)])
def test_a_split_file_fails_only_if_every_part_is_masked(command, dropout, found):
    observe("long.fil", [(100, 150, 20, 3), (150, 90, 20, 3), (700, 150, 20, 3)], seconds=900, dropout=dropout)
    status = 0 if found else 1
    command("search", "long.fil", "-o", "whole", *QUICK, status=status)
    assert write_plan(command, "long.fil", "-o", "out", "--tasks", "2", *QUICK).count("  task") == 2
    for task in ["0", "1"]:
        command("submit", "--plan", "out/hodr-slurm/plan", "--task", task)
    done = command("submit", "--plan", "out/hodr-slurm/plan", "--merge", status=status)
    if not found:
        assert "masked throughout" in done.stderr
        return
    assert len(rows("whole")) == found
    assert [row["sample"] for row in rows("out")] == [row["sample"] for row in rows("whole")]
    assert summary("out/long")["seconds_searched"] == pytest.approx(summary("whole")["seconds_searched"], abs=0.5)

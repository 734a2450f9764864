"""The score and its evidence, the background, labels and refitting, on seeds that the weights were not fitted to."""

import csv
import json
import sqlite3
import sys
from pathlib import Path

import hodr
import numpy as np
import pytest

sys.path.append(str(Path(__file__).resolve().parents[2] / "data/score_training"))
import train
from scene import Scene, Track

SET_UP = ["--channels", 64, "--fch1", 1498, "--foff", -4, "--tsamp", 0.001]
OPTIONS = ["--dm-max", 600, "--width-max", 0.03, "--device", "cpu"]
FREQ = 1498 - 2.0 * np.arange(128)


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


def order(scores, real):
    return (np.sign(scores[real][:, None] - scores[~real]) / 2 + 0.5).mean()


def blank_scene(seed, seconds):
    """128 channels of 2 MHz, and samples of 1 ms."""
    random = np.random.default_rng(seed)
    scene = Scene(random, np.zeros(2000, np.float32), 1000)
    scene.freq, scene.channels, scene.channel_mhz, scene.tsamp = FREQ, 128, 2.0, 1e-3
    scene.place = (np.arange(128) + 0.5) / 128
    scene.delay = 4148.808e3 * (FREQ**-2 - FREQ[0] ** -2)
    scene.samples = 1000 * seconds
    scene.data = random.standard_normal((scene.samples, 128), dtype=np.float32)
    return scene


def bell(scene, middle, size):
    return 0.5 ** ((2 * (scene.place - middle) / size) ** 2)


@pytest.fixture(scope="module")
def shapes(command, tmp_path_factory):
    """A search of one event each second: three bursts, then two chirps and a sweep that goes as 1/f."""
    here = tmp_path_factory.mktemp("shapes")
    scene = blank_scene(1, 8)
    flat, cut_off = np.ones(128), 1.0 * (abs(scene.place - 0.5) < 0.157)
    slower = (1 / FREQ - 1 / FREQ[0]) / (1 / FREQ[-1] - 1 / FREQ[0]) * scene.delay[-1]
    for track in [
        Track(1000 + 400 * scene.delay, flat, 3),
        Track(
            2000 + 300 * scene.delay,
            bell(scene, 0.4, 0.2),
            2 * np.exp(0.5 * np.clip((scene.place - 0.4) / 0.2, -1.5, 1.5)),
        ),
        Track(3000 + 200 * scene.delay, flat, 1.5, tail=6 * (FREQ / 1370) ** -4),
        Track(4000 + 120 * scene.place, cut_off, 3),
        Track(5000 + 300 * scene.place, 1.0 * (scene.place > 0.3), 2),
        Track(6000 + 400 * slower, flat, 3),
    ]:
        scene.paint([track], 130)
    scene.write(here / "shapes.fil")
    command("search", here / "shapes.fil", "-o", here / "run", *OPTIONS)
    return here


def brightest_each_second(run):
    rows = sorted(table(run / "candidates.csv"), key=lambda row: float(row["snr"]))
    return {
        round(float(row["time_s"])): {key: float(row[key] or "nan") for key in row if key != "file"} for row in rows
    }


def test_the_evidence_means_what_it_says(shapes):
    found = brightest_each_second(shapes / "run")
    broad, narrow, chirp, slower = (found[second] for second in (1, 2, 4, 6))
    assert broad["sweep_index"] == pytest.approx(2, abs=3 * broad["sweep_index_error"])
    assert slower["sweep_index"] == pytest.approx(1, abs=0.3)
    assert slower["sweep_index_error"] < 0.15
    assert broad["sweep_widths"] == pytest.approx(400 * 4148.808e3 * (1244**-2 - 1498**-2) / (2.8 * 3), rel=0.15)
    assert (broad["band_share"], broad["edge_step"]) == (1, 0)
    assert narrow["edge_snr"] < -3 and narrow["edge_step"] < 0.7
    assert chirp["edge_snr"] > 3 and chirp["edge_step"] == pytest.approx(1, abs=0.15)
    assert found[3]["widening"] > 0.4  # scattered
    assert broad["widening"] == pytest.approx(0, abs=0.15)
    assert narrow["widening"] == pytest.approx(0.5 * narrow["band_share"] / 0.2, abs=0.2)
    for name in ["stagger_share", "before_share", "after_share", "patchy_share", "grain_share"]:
        assert abs(broad[name]) < 0.03, name
    assert broad["unrest"] == pytest.approx(1, abs=0.2)


def test_bursts_come_first(command, shapes):
    found = brightest_each_second(shapes / "run")
    assert all(found[second]["score"] > 0.9 for second in (1, 2, 3))
    assert all(row["score"] < 0.5 for second, row in found.items() if second > 3)
    printed = command("replay", shapes / "run", "-o", shapes / "again").stdout.splitlines()
    assert printed[0].split()[-1] == "score"
    assert {round(float(line.split()[2])) for line in printed[1:4]} == {1, 2, 3}


def test_the_score_depends_on_neither_device_nor_block(command, shapes, tmp_path, device):
    command("search", shapes / "shapes.fil", "-o", tmp_path, *OPTIONS[:-1], device, "--block-samples", 1024)
    assert table(tmp_path / "candidates.csv") == table(shapes / "run/candidates.csv")
    query = "SELECT first_s, levels FROM sweeps JOIN candidates USING (event) ORDER BY id"
    one, other = (sqlite3.connect(run / "run.sqlite").execute(query).fetchall() for run in (tmp_path, shapes / "run"))
    assert one and one == other


def test_triggers_carry_the_score_and_obey_it(command, shapes, tmp_path):
    words = ["replay", shapes / "run", "--trigger", tmp_path / "sent.jsonl", "--trigger-score"]
    command(*words, 0.5, "-o", tmp_path / "run")
    sent = [json.loads(line) for line in (tmp_path / "sent.jsonl").read_text().splitlines()]
    assert [round(one["time_s"]) for one in sent if "snr" in one] == [1, 2, 3]
    assert all(one["score"] > 0.9 for one in sent if "snr" in one)
    assert "from 0 to 1" in command(*words, 50, "-o", tmp_path / "other", status=2).stderr


def test_plot_and_export_can_go_by_score_and_hide_known_sources(command, shapes, tmp_path):
    rows = table(shapes / "run/candidates.csv")
    for by in ["snr", "score"]:
        best = rows[column(rows, by).argmax()]
        command("plot", shapes / "run", "-o", tmp_path / by, "--best", 1, "--by", by)
        assert [path.name for path in (tmp_path / by).glob("cand*")] == [f"candidate-{int(best['id']):06}.png"]
    command("export", shapes / "run", "--to", "heimdall", "-o", tmp_path / "top", "--top", 3, "--by", "score")
    assert exported_seconds(tmp_path / "top") == [1, 2, 3]
    assert "snr or score" in command("plot", shapes / "run", "--by", "luck", status=2).stderr

    pulses = ["--pulse=time=1,dm=100,width=0.004,snr=40", "--pulse=time=2,dm=300,width=0.004,snr=20"]
    command("simulate", "-o", tmp_path / "a.fil", "--seconds", 3, *SET_UP, "--ra", 80, "--dec", 10, *pulses)
    (tmp_path / "known.csv").write_text("name,ra_deg,dec_deg,dm\nJ1,80,10,100\n")
    run, hide = tmp_path / "run", "--hide-known"
    done = command("search", tmp_path / "a.fil", "-o", run, *OPTIONS, "--catalogue", tmp_path / "known.csv", hide)
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["id", "2"]
    assert len(table(run / "candidates.csv")) == 2
    command("plot", run, "--best", 1, hide)
    assert [path.name for path in (run / "plots").glob("cand*")] == ["candidate-000002.png"]
    command("export", run, "--to", "heimdall", "-o", tmp_path / "new", "--top", 1, hide)
    assert exported_seconds(tmp_path / "new") == [2]


def exported_seconds(folder):
    lines = [line for path in folder.rglob("*.cand") for line in path.read_text().splitlines()]
    return sorted(round(float(line.split()[2])) for line in lines)


def test_the_weights_order_scenes_that_they_were_not_fitted_to(program, tmp_path):
    noise = np.random.default_rng(77).standard_normal(9_000_000, dtype=np.float32)
    scores, labels = [], []
    for number in range(4):
        run = tmp_path / f"scene-{number}"
        rows = train.observe(program, Scene(np.random.default_rng([77, number]), noise, 3_000_000), run)
        labels += [row[-1] for row in rows]
        scores += column(table(run / "candidates.csv"), "score").tolist()
    real = np.array(labels) == "real"
    assert min(real.sum(), (~real).sum()) > 50
    assert order(np.array(scores), real) > 0.93
    assert (np.array(scores)[real] > 0.5).mean() > 0.95


def test_the_background_predicts_the_false_candidates_of_all_the_files(command, tmp_path):
    for seed in (1, 2):
        command("simulate", "-o", tmp_path / f"{seed}.fil", "--seconds", 60, "--seed", seed, *SET_UP, *(
            ["--pulse=time=30,dm=300,width=0.004,snr=30"] if seed == 1 else []))  # fmt: skip
    done = command("search", tmp_path, "-o", tmp_path / "run", *OPTIONS, "--threshold", 4.7, "--background")
    rows = table(tmp_path / "run/candidates.csv")
    best = rows.pop(column(rows, "snr").argmax())
    assert (best["false_per_hour"], best["false_is_limit"]) == ("30", "1")  # one in two minutes
    assert done.stdout.splitlines()[2].split()[7] == "<30"
    own = table(tmp_path / "run/1/candidates.csv")
    assert own[column(own, "snr").argmax()]["false_per_hour"] == "60"
    rates = column(rows, "false_per_hour")
    assert len(rates) > 60
    for expected in (60, 100):  # with fewer, chance alone often gives a factor of two
        assert expected / 2 <= (rates <= 30 * expected).sum() <= 2 * expected
    assert (np.diff(rates[np.argsort(-column(rows, "score"), kind="stable")]) >= 0).all()
    assert sorted(hodr.open_run(tmp_path / "run")["false_per_hour"]) == pytest.approx([30, *sorted(rates)], rel=1e-3)

    # A replay sifts the background as it does the candidates.
    command("replay", tmp_path / "run/1", "-o", tmp_path / "high", "--threshold", 9)
    assert json.loads((tmp_path / "high/summary.json").read_text())["background"] == {"seconds": 60, "accepted": 0}
    command("replay", tmp_path / "high", "-o", tmp_path / "low", "--threshold", 4.7)
    assert table(tmp_path / "low/candidates.csv") == own


def test_bright_pulses_stay_out_of_the_background(command, tmp_path):
    pulses = [
        f"--pulse=time={1 + i},dm={dm},width={width},snr={snr}"
        for i, (dm, width, snr) in enumerate(
            (d, w, s) for d in (15, 80, 500) for w in (0.002, 0.02) for s in (40, 200, 1500)
        )
    ]
    command("simulate", "-o", tmp_path / "a.fil", "--seconds", 20, *SET_UP, *pulses)
    command("search", tmp_path / "a.fil", "-o", tmp_path / "run", *OPTIONS, "--background")
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["accepted"] >= 15
    assert summary["background"] == {"seconds": 20, "accepted": 0}


def test_labels_and_fetch_results_go_back_into_a_run(command, shapes, tmp_path):
    command("simulate", "-o", tmp_path / "b.fil", "--seconds", 2, *SET_UP, "--pulse=time=1,dm=90,width=0.004,snr=20")
    run = tmp_path / "run"
    command("search", shapes / "shapes.fil", tmp_path / "b.fil", "-o", run, *OPTIONS)
    before = table(run / "candidates.csv")
    first, second, last = before[0], before[1], before[-1]
    lines = [f"{row['file']};{row['id']};{label}" for row, label in [(first, "Real"), (last, "RFI")]]
    (tmp_path / "labels.csv").write_text("\n".join(["File;ID;Label", *lines, "other.fil;1;real"]), encoding="utf-8-sig")
    command("export", run, "--to", "fetch", "-o", tmp_path / "h5", "--id", f"shapes:{second['id']}")
    (name,) = (tmp_path / "h5").rglob("*.h5")
    (tmp_path / "results_a.csv").write_text(f",candidate,probability,label\n0,{name},0.875,1.0\n")
    done = command("label", run, "--labels", tmp_path / "labels.csv", "--labels", tmp_path / "results_a.csv")
    assert "1 of the rows name no candidate" in done.stderr

    first["label"], last["label"], second["fetch"] = "real", "interference", "0.875"
    assert table(run / "candidates.csv") == before
    assert table(run / "b/candidates.csv")[0]["label"] == "interference"
    assert hodr.open_run(run)[0]["label"] == "real"
    assert '"label":[' in (page := (run / "report.html").read_text()) and "0.875" in page
    command("export", run, "--to", "heimdall", "-o", tmp_path / "real", "--label", "real")
    assert exported_seconds(tmp_path / "real") == [1]
    command("replay", run / "shapes", "-o", tmp_path / "replayed", "--dm-min", 250)
    assert [(row["label"], row["fetch"]) for row in table(tmp_path / "replayed/candidates.csv")[:2]] == [
        ("real", ""),
        ("", "0.875"),
    ]

    for text, cause in [
        ("id,label\n1,real\n", "could be a candidate of"),
        ("file,id,label\nb.fil,1,perhaps\n", "real or interference"),
        ("file,id,label\nb.fil,99,real\n", "none of its rows"),
        ("a,b\n1,2\n", "not a table of labels"),
    ]:
        (tmp_path / "bad.csv").write_text(text)
        assert cause in command("label", run, "--labels", tmp_path / "bad.csv", status=1).stderr
    assert table(run / "candidates.csv") == before


def search_site(command, folder, seed, fault):
    """Its interference is a burst in all but one thing: it is wider at the top, or always in one band. Returns which
    candidates are real."""
    scene = blank_scene(seed, 60)
    times = np.arange(300, 59_500, 295)
    real = scene.random.random(times.size) < 0.5
    for time, is_real in zip(times, real, strict=True):
        sigma = scene.even(1.5, 3) * (1 if is_real or fault != "wider" else np.exp(0.9 * (0.5 - scene.place)))
        height = bell(scene, scene.even(0.4, 0.6), scene.even(0.8, 2))
        if fault == "band":
            height = bell(
                scene, scene.even(0.85, 1.55) % 1 if is_real else 0.7, scene.even(0.2, 0.5) if is_real else 0.3
            )
        scene.paint([Track(time + scene.even(100, 250) * scene.delay, height, sigma)], scene.log_even(15, 60))
    scene.write(folder.with_suffix(".fil"))
    command("search", folder.with_suffix(".fil"), "-o", folder, *OPTIONS)
    found = column(table(folder / "candidates.csv"), "time_s")
    return real[abs(found[:, None] - times / 1e3).argmin(axis=1)]


@pytest.mark.parametrize("fault", ["wider", "band"])
def test_two_hundred_labels_improve_the_order_in_another_file(command, tmp_path, fault):
    real = search_site(command, tmp_path / "first", 1, fault)
    rows = zip(table(tmp_path / "first/candidates.csv")[:200], real, strict=False)
    (tmp_path / "labels.csv").write_text("id,label\n" + "".join(f"{row['id']},{int(one)}\n" for row, one in rows))
    weights = tmp_path / "site.json"
    assert "5 of each" in command("learn", tmp_path / "first", "-o", weights, status=1).stderr
    words = ["learn", tmp_path / "first", "--labels", tmp_path / "labels.csv", "-o", weights]
    command(*words)
    text = weights.read_text()
    assert "--overwrite" in command(*words, status=1).stderr
    command(*words, "--overwrite")
    assert weights.read_text() == text

    real = search_site(command, tmp_path / "second", 2, fault)
    command("replay", tmp_path / "second", "-o", tmp_path / "replayed", "--weights", weights)
    before, after = (column(table(tmp_path / run / "candidates.csv"), "score") for run in ("second", "replayed"))
    assert 1 - order(after, real) < (1 - order(before, real)) / 2
    assert (after[real] > 0.5).mean() > 0.9
    command("replay", tmp_path / "replayed", "-o", tmp_path / "back", "--weights", "")
    assert (column(table(tmp_path / "back/candidates.csv"), "score") == before).all()


def test_injections_against_the_background_need_no_labels(command, tmp_path):
    scene = blank_scene(3, 40)
    for i, time in enumerate(range(300, 39_500, 300)):  # sweeps that rise as often as they fall, and widen as they go
        along = scene.place if i % 2 else 1 - scene.place
        track = Track(
            time + scene.even(40, 90) * along, bell(scene, scene.even(0.3, 0.7), 0.3), 2 * np.exp(0.5 - along)
        )
        scene.paint([track], scene.log_even(20, 60))
    scene.write(tmp_path / "site.fil")
    command("search", tmp_path / "site.fil", "-o", tmp_path / "run", *OPTIONS)
    command("learn", tmp_path / "run", "--inject", 100, "-o", tmp_path / "site.json", "--device", "cpu")
    command("replay", tmp_path / "run", "-o", tmp_path / "again", "--weights", tmp_path / "site.json")
    before, after = (column(table(tmp_path / run / "candidates.csv"), "score") for run in ("run", "again"))
    assert len(before) > 40
    assert np.median(after) < min(np.median(before) / 2, 0.5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "no such file"),
        ("id,label\n", "not JSON"),
        ('{"inputs": ["luck"], "layers": [[[1], [1]]]}', "'luck' is no input"),
        ('{"inputs": ["snr"], "layers": [[[1, 2], [1, 2]], [[1]]]}', "do not fit"),
    ],
)
def test_bad_weights_are_refused_before_the_search(command, shapes, tmp_path, text, cause):
    if text:
        (tmp_path / "w.json").write_text(text)
    done = command("search", shapes / "shapes.fil", "-o", tmp_path / "run", "--weights", tmp_path / "w.json", status=2)
    assert cause in done.stderr and "w.json" in done.stderr
    assert not (tmp_path / "run").exists()


def test_a_stream_has_no_background(command, shapes, tmp_path):
    assert "only once" in command("ingest", shapes / "shapes.fil", "-o", tmp_path, "--background", status=2).stderr


def test_a_dedispersed_series_is_scored_by_its_snr_and_has_no_background(command, recording, tmp_path):
    done = command("search", recording("whole/GBT_J1807-0847.tim"), "-o", tmp_path, "--background")
    assert "no sweeps to reverse" in done.stderr
    rows = sorted(table(tmp_path / "candidates.csv"), key=lambda row: float(row["snr"]))
    assert len(rows) > 125 and {row["false_per_hour"] for row in rows} == {""}
    assert column(rows, "score")[0] > 0.5 and (np.diff(column(rows, "score")) >= 0).all()


@pytest.mark.parametrize("name", ["your/28.fil", "your/29.fil"])
def test_a_real_burst_scores_high(command, recording, tmp_path, name):
    command("search", recording(name), "-o", tmp_path, "--dm-max", 1000, "--device", "cpu")
    assert brightest_each_second(tmp_path)[2]["score"] > 0.9

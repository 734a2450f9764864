"""report.html, as a browser shows it and as its data read."""

import base64
import csv
import json
import re
import shutil
import sqlite3

import numpy as np
import pytest
from browser import Browser, find_browser

# A file, a source and a catalogue's name that would do harm as markup or as a formula.
FILE = """=1+1,"a" <img src=x onerror=alert(1)>&amp;<!--<script>.fil"""
SOURCE = "</script><b>J1</b> \"'"
KNOWN = "<i>B0000+00</i>"
SET_UP = ["--channels", 64, "--fch1", 1498, "--foff", -4, "--tsamp", 0.001]
PULSES = [
    "time=1.5,dm=100,width=0.004,snr=20",
    "time=3,dm=300,width=0.006,snr=40,centre=1310,band=60",
    "time=4.5,dm=450,width=0.012,snr=14",
    "time=6,dm=20,width=0.003,snr=25",  # under --dm-min in the replay
]


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def block(page, name):
    found = re.search(f'<script type="application/json" id="{name}">(.*?)</script>', page.read_text())
    return json.loads(found[1]) if found else None


def values(image):
    levels = np.frombuffer(base64.b64decode(image["levels"]), np.uint8).reshape(-1, image["columns"])
    return np.where(levels > 0, image["low"] + (levels - 1.0) / 254 * (image["high"] - image["low"]), np.nan)


def middles(edges):
    return (np.array(edges[1:]) + edges[:-1]) / 2


def times(image):
    return middles(np.linspace(image["left"], image["right"], image["columns"] + 1))


@pytest.fixture(scope="module")
def folder(command, tmp_path_factory):
    """Holds `searched`; its replay `run`, with three accepted candidates and one rejected; and `empty`."""
    here = tmp_path_factory.mktemp("report")
    command("simulate", "-o", FILE, "--seconds", 8, *SET_UP, *[f"--pulse={pulse}" for pulse in PULSES], cwd=here)
    command("simulate", "-o", "noise.fil", "--seconds", 2, *SET_UP, cwd=here)
    options = ["--dm-max", 600, "--threshold", 9, "--device", "cpu"]
    command("search", FILE, "-o", "searched", "--start", 1, "--zap", "8-15", *options, cwd=here)
    command("search", "noise.fil", "-o", "empty", *options, cwd=here)
    command("replay", "searched", "-o", "run", "--dm-min", 50, cwd=here)
    with sqlite3.connect(here / "run/run.sqlite") as store:
        store.execute("UPDATE header SET source_name = ?", [SOURCE])
        store.execute("REPLACE INTO sources VALUES(1, ?, 0)", [KNOWN])
    command("report", here / "run", "--overwrite")
    return here


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    if not find_browser():
        pytest.skip("there is no Chromium")
    browser = Browser(find_browser(), tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium):
    chromium.events.clear()
    yield chromium
    chromium.value("localStorage.clear()")
    assert chromium.complaints() == []
    assert chromium.requests() == []


def listed(browser):
    return [int(text) for text in browser.each("tr[data-row] td:first-child")]


def current(browser):
    return int(browser.text("#candidate-title").split()[-1])


def place(browser, chart, row):
    """Where a chart has the row's mark."""
    point = f"[...document.querySelectorAll('#{chart} .trace .point')].find(p => p.__data__.data === {row})"
    box = browser.value(f"{point}.getBoundingClientRect().toJSON()")
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_reader_sorts_filters_selects_labels_and_saves(browser, folder):
    browser.open(folder / "run/report.html")
    assert listed(browser) == [2, 1, 3]
    assert current(browser) == 2
    assert len(browser.each("#images .hm image")) == 3

    browser.click("th", 4)  # DM
    assert listed(browser) == [1, 2, 3]
    browser.click("th", 4)
    assert listed(browser) == [3, 2, 1]

    browser.click("[name=dm_min]")
    browser.press("2", "0", "0", "Enter")
    assert listed(browser) == [3, 2]
    browser.pick("[name=dm_min]", "")
    browser.pick("[name=verdict]", "rejected")
    assert listed(browser) == [4]
    assert browser.text("#verdict").startswith("out-of-range")
    browser.pick("[name=verdict]", "")

    # Candidate 1 is the second best row.
    x, y = place(browser, "overview", 1)
    browser.drag((x - 20, y - 20), (x + 20, y + 20))
    browser.wait(lambda: listed(browser) == [1])
    assert current(browser) == 1
    ring = browser.box("#kin .ring")
    assert (ring["x"] + 13, ring["y"] + 13) == pytest.approx(place(browser, "map", 1), abs=1.5)
    browser.press("Escape")
    assert listed(browser) == [3, 2, 1]
    mark = place(browser, "map", 0)
    browser.drag(mark, mark)
    browser.wait(lambda: current(browser) == 2)
    browser.each("#overview [data-title=Zoom]", "e.click()")
    browser.drag((x - 30, y - 30), (x + 30, y + 30))
    browser.wait(lambda: len(browser.each("#overview .trace .point")) == 1)
    browser.each("#overview [data-title=Autoscale]", "e.click()")
    browser.wait(lambda: len(browser.each("#overview .trace .point")) == 4)
    for colouring in browser.each("#map-colour option", "e.value"):
        browser.pick("#map-colour", colouring)

    browser.click("tr[data-row]", 0)
    browser.press("r", "r", "i", "k", "u", "j", "k", "k")
    assert current(browser) == 3
    assert browser.each("tr[data-row] td:last-child") == ["real", "", "interference"]
    browser.pick("[name=label]", "")
    assert listed(browser) == [2]

    browser.press("s")
    saved = browser.downloads / "labels.csv"
    browser.wait(lambda: saved.exists() and saved.stat().st_size > 0)
    labels = table(saved)
    assert [(row["id"], row["label"]) for row in labels] == [("1", "interference"), ("3", "real")]
    candidates = {row["id"]: row for row in table(folder / "run/candidates.csv")}
    for row in labels:
        assert row["file"] == "./" + FILE
        for column in ["file", "beam", "mjd"]:
            assert row[column] == candidates[row["id"]][column]
        for column in ["time_s", "dm", "snr"]:
            assert float(row[column]) == pytest.approx(float(candidates[row["id"]][column]), rel=1e-4)

    browser.open(folder / "run/report.html")
    assert browser.each("tr[data-row] td:last-child") == ["", "interference", "real"]


def test_names_stay_text_among_many_runs(browser, command, folder):
    (folder / "other.csv").write_text("time_s,dm,snr,width_s\n1.0,50,99,0.001\n")
    command("replay", "other.csv", "-o", "table", cwd=folder)
    command("report", "run", "empty", "table", "run/run.sqlite", "-o", "all.html", cwd=folder)
    browser.open(folder / "all.html")
    assert browser.text("#title") == "3 observations"
    assert listed(browser) == [2, 1, 3, 1]  # the table's row has no score
    browser.click("tr[data-row]", 3)
    assert "not measured" in browser.text("#no-images")
    browser.pick("[name=text]", "<IMG")
    assert listed(browser) == [2, 1, 3]
    assert {FILE, KNOWN} <= set(browser.each("td"))
    assert {FILE, SOURCE} <= set(browser.each("#set-up dd"))
    assert browser.each("body img, body b, td i") == []
    for across in browser.each("#across option"):
        browser.pick("#across", across)
        assert len(browser.each("#overview .trace .point")) == 5


def test_scores_rates_known_sources_and_labels_that_were_read_back(browser, command, folder, tmp_path):
    browser.open(folder / "run/report.html")
    assert browser.each("th")[:3] == ["id", "Score", "S/N"]
    browser.click("[name=hide_known]")
    assert listed(browser) == [2, 3]
    browser.press("j")  # the keys still work
    assert current(browser) == 3
    browser.click("[name=hide_known]")
    scores = [float(text) for text in browser.each("tr[data-row] td:nth-child(2)")]
    assert scores == sorted(scores, reverse=True)
    browser.pick("[name=score_min]", str((scores[1] + scores[2]) / 2))
    assert listed(browser) == [2, 1]
    assert browser.box("#evidence")["height"] == 0
    browser.pick("#view", "evidence")
    evidence = dict(zip(browser.each("#evidence dt"), browser.each("#evidence dd"), strict=True))
    assert browser.box("#evidence")["height"] > 0
    assert float(evidence["edge_step"]) == pytest.approx(
        float(table(folder / "run/candidates.csv")[1]["edge_step"]), abs=0.01
    )

    run = tmp_path / "run"
    command("search", folder / FILE, "-o", run, "--dm-max", 600, "--threshold", 9, "--device", "cpu", "--background")
    (tmp_path / "given.csv").write_text("id,label\n1,real\n2,interference\n")
    command("label", run, "--labels", tmp_path / "given.csv")
    browser.open(run / "report.html")
    assert browser.box("#known-filter")["width"] == 0
    assert browser.each("tr[data-row] td:nth-child(3)") == ["<450"] * 4
    browser.click("th", 0)
    assert browser.each("tr[data-row] td:last-child") == ["real", "interference", "", ""]
    saved = browser.downloads / "labels.csv"
    saved.unlink(missing_ok=True)
    browser.press("u", "j", "j", "r", "s")
    browser.wait(lambda: saved.exists() and saved.stat().st_size > 0)
    command("label", run, "--labels", saved)
    assert [row["label"] for row in table(run / "candidates.csv")] == ["", "interference", "real", ""]
    saved.unlink()


def test_the_overview_keeps_days_apart(browser, command, folder, tmp_path):
    for day in (0, 1, 30):
        shutil.copy(folder / "run/run.sqlite", tmp_path / f"{day}.sqlite")
        with sqlite3.connect(tmp_path / f"{day}.sqlite") as store:
            store.execute("UPDATE header SET start_mjd = 60000 + ?, start_s = 3599", [day])
        store.close()
    command("report", "30.sqlite", "0.sqlite", "1.sqlite", "-o", "days.html", cwd=tmp_path)
    browser.open(tmp_path / "days.html")
    assert browser.each("#overview .xtick text") == ["2023-02-25 01:00", "2023-02-26 01:00", "2023-03-27 01:00"]
    last, first, second = (place(browser, "overview", row)[0] for row in range(3))  # each day's best
    assert second - first > 80
    assert last - second == pytest.approx(second - first, abs=1)


def test_an_empty_run_shows_what_was_searched(browser, folder):
    browser.open(folder / "empty/report.html")
    browser.press("j", "r", "s")
    assert browser.text("#no-images") == "Nothing reached S/N 9."
    assert "2 s of 2 s" in browser.each("#set-up dd")
    browser.value("scrollTo(0, 1000)")
    browser.wait(lambda: browser.each("#band .hm image") and browser.each("#band .js-line"))


def test_a_hundred_thousand_candidates(browser, command, folder, tmp_path):
    shutil.copy(folder / "run/run.sqlite", tmp_path)
    with sqlite3.connect(tmp_path / "run.sqlite") as store:
        columns = [row[1] for row in store.execute("PRAGMA table_info(candidates)")]
        changed = {"id": "n", "snr": "9 + n * 7919 % 100000 / 1e4", "dm": "dm + n * 31 % 97"}
        numbers = "WITH RECURSIVE numbers(n) AS (SELECT 5 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100000)"
        chosen = ", ".join(changed.get(column, column) for column in columns)
        store.execute(
            f"{numbers} INSERT INTO candidates SELECT {chosen} FROM numbers JOIN candidates ON id = n % 4 + 1"
        )
        store.execute("INSERT INTO families SELECT id, id % 9, id % 317, id % 331 FROM candidates WHERE id > 4")
    store.close()
    command("report", tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 50e6

    browser.open(tmp_path / "report.html")
    assert browser.text("#count") == "75,000 of 100,000 shown"
    assert len(browser.each("tr")) < 100
    assert len(browser.each(".point")) < 4000
    browser.click("th", 0)
    browser.click("th", 0)
    assert listed(browser)[:2] == [100000, 99998]
    browser.value("document.getElementById('scroller').scrollTop = 1e9")
    browser.wait(lambda: listed(browser)[-1] == 1)
    browser.pick("[name=text]", "105")
    assert "hodr plot --id 105" in browser.text("#no-images")


def test_the_pictures_show_each_pulse_where_it_is(folder):
    page = folder / "searched/report.html"
    rows = block(page, "rows")
    assert len(rows["id"]) == 4
    for row, width_ms in enumerate(1e3 * np.array(rows["width_s"])):
        portrait = block(page, f"images-{row}")
        spectrum, plane = portrait["spectrum"], portrait["dm_time"]
        assert abs(times(spectrum)[np.argmax(portrait["profile"])]) <= width_ms / 2
        trial, column = np.unravel_index(np.argmax(values(plane)), values(plane).shape)
        assert abs(trial - len(values(plane)) // 2) <= 1
        assert middles(plane["edges"])[len(values(plane)) // 2] == pytest.approx(rows["dm"][row], abs=1e-3)
        assert abs(times(plane)[column]) <= width_ms / 2
        assert values(plane).max() == pytest.approx(rows["snr_boxcar"][row], rel=0.1)

        blank = np.isnan(values(spectrum)).all(axis=1)
        assert (spectrum["edges"][0], spectrum["edges"][-1]) == (1244, 1500)
        assert middles(spectrum["edges"])[blank].tolist() == [1452]  # the zapped channels

    # The brightest fills only part of the band.
    spectrum = block(page, "images-0")["spectrum"]
    signal = np.nan_to_num(values(spectrum)[:, abs(times(spectrum)) < 4].sum(axis=1))
    assert np.average(middles(spectrum["edges"]), weights=signal.clip(0) ** 2) == pytest.approx(1310, abs=8)


def test_the_sweep_as_it_was_recorded_and_the_bands_of_a_bright_pulse(folder):
    page = folder / "searched/report.html"
    ids = block(page, "rows")["id"]
    for number, dm in [(2, 300), (4, 20)]:
        images = block(page, f"images-{ids.index(number)}")
        recorded, sweep_ms = values(images["recorded"]), middles(images["sweep_ms"])
        freq = middles(images["recorded"]["edges"])
        assert sweep_ms == pytest.approx(4148.808e3 * dm * (freq**-2 - 1498**-2), rel=0.02, abs=0.5)
        late_ms = times(images["recorded"]) - sweep_ms[:, None]
        sums = [np.nansum(recorded[abs(late_ms - ms) < 2]) for ms in range(-20, 21, 4)]
        assert np.argmax(sums) == 5
        assert np.nanstd(recorded[abs(late_ms) > 15]) == pytest.approx(1, abs=0.15)
    bright, faint = (len(values(block(page, f"images-{ids.index(number)}")["spectrum"])) for number in (2, 3))
    assert bright == 57 and faint < 30  # 56 channels, and those that were zapped


def test_zapped_channels_within_a_band_of_the_picture_are_blank(command, folder, tmp_path):
    options = ["--zap", "9-20", "--dm-max", 600, "--threshold", 9, "--device", "cpu"]
    command("search", folder / FILE, "-o", tmp_path / "run", *options)
    for row in range(len(PULSES)):
        spectrum = block(tmp_path / "run/report.html", f"images-{row}")["spectrum"]
        (blank,) = np.flatnonzero(np.isnan(values(spectrum)).all(axis=1))
        assert spectrum["edges"][blank : blank + 2] == [1416, 1464]
        assert (np.diff(spectrum["edges"]) > 0).all()


def test_a_pulse_leans_the_right_way_at_a_wrong_dm(command, folder, tmp_path):
    shutil.copy(folder / "run/run.sqlite", tmp_path)
    with sqlite3.connect(tmp_path / "run.sqlite") as store:
        bands, bins, bin_s = store.execute(
            "SELECT bands, bins, bin_s FROM cutouts JOIN candidates USING (event)"
        ).fetchone()
        freq = np.delete(1498 - 4.0 * np.arange(64), range(8, 16)).reshape(bands, -1).mean(axis=1)
        late = np.round(4148.808 * 30 * (freq**-2 - freq[0] ** -2) / bin_s).astype(int)  # as if its DM were 30 more
        levels = np.zeros((bands, bins), np.uint8)
        for band, first in enumerate(late + bins // 3):
            levels[band, first : first + 4] = 255
        store.execute("UPDATE cutouts SET zero = 0, step = 0.02, levels = ? WHERE bands = ?", [levels.tobytes(), bands])
    store.close()
    command("report", tmp_path)
    rows = block(tmp_path / "report.html", "rows")
    row = rows["id"].index(1)
    plane = block(tmp_path / "report.html", f"images-{row}")["dm_time"]
    best = middles(plane["edges"])[values(plane).max(axis=1).argmax()]
    assert best == pytest.approx(rows["dm"][row] + 30, abs=np.diff(plane["edges"])[0])


def test_the_mask_and_the_bandpass(folder):
    conditions = block(folder / "searched/report.html", "band-0")
    mask = conditions["mask"]
    assert (mask["left"], mask["right"]) == pytest.approx((1, 8))
    zapped = abs(middles(mask["edges"]) - 1452) < 16
    assert (values(mask)[zapped] == 1).all()
    summary = json.loads((folder / "searched/summary.json").read_text())
    assert values(mask).mean() == pytest.approx(summary["masked_share"], abs=0.005)
    assert conditions["freq_mhz"] == list(range(1246, 1500, 4))
    assert np.array(conditions["level"], float)[~zapped] == pytest.approx(127.5, abs=3)


def test_a_page_is_replaced_only_on_request(command, folder, tmp_path):
    command("report", folder / "searched")  # the search's own page is the same
    page = tmp_path / "report.html"
    page.write_text("mine")
    assert "--overwrite" in command("report", folder / "run", "-o", tmp_path, status=1).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    command("report", folder / "run", "-o", page, "--overwrite")
    assert page.read_bytes() == (folder / "run/report.html").read_bytes()


def test_bad_usage_is_named(command, folder, tmp_path):
    assert "--output" in command("report", folder / "run", folder / "empty", status=2).stderr
    assert "Name a folder" in command("report", status=2).stderr
    assert "holds no run.sqlite" in command("report", tmp_path, status=1).stderr
    assert "noise.fil" in command("report", folder / "noise.fil", status=1).stderr
    assert list(tmp_path.iterdir()) == []


def test_an_unfinished_store_with_a_name_that_is_not_utf8(command, folder, tmp_path):
    shutil.copy(folder / "run/run.sqlite", tmp_path)
    with sqlite3.connect(tmp_path / "run.sqlite") as store:
        store.executescript(
            "UPDATE header SET file = CAST(x'61ff62' AS TEXT); UPDATE run SET complete = 0; DELETE FROM families"
        )
    store.close()
    command("report", tmp_path)
    (observation,) = block(tmp_path / "report.html", "observations")
    assert (observation["file"], observation["complete"]) == ("a\ufffdb", False)
    assert len(set(block(tmp_path / "report.html", "rows")["map_x"])) == 4

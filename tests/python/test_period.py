import collections
import csv
import re
from pathlib import Path

import hodr
import numpy as np
import pytest
from surveys import QUICK, observe, rows


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def best(times, **options):
    return hodr.period(time_s=times, **{"min_period": 0.02, **options}).periods[0]


def pulses(rng, period, seconds, count, jitter, second=0.0, at=0.4):
    """A share `second` of them come at the phase `at`."""
    turns = rng.choice(int(seconds / period), count, replace=False)
    return (turns + jitter * rng.normal(size=count) + at * (rng.uniform(size=count) < second)) * period


@pytest.mark.parametrize(
    "shape",
    [(1800, 7, 0.003), (600, 30, 0.01, 0.35), (600, 60, 0.01, 0.1, 0.5), (125, 40, 0.006), (900, 150, 0.13)],
    ids=["seven pulses", "interpulse", "interpulse at half a turn", "nearly every turn", "broad"],
)
def test_the_period_is_no_harmonic_and_its_error_is_right(shape):
    rng = np.random.default_rng(1)
    periods = rng.uniform(1, 3, 20)
    found = np.array([best(pulses(rng, period, *shape), min_period=0.1) for period in periods])
    right = abs(found["period_s"] / periods - 1) < 1e-3
    assert right.sum() >= 18  # seven turns are all even once in 64 times
    assert np.median(found["chance"]) < 1e-3
    assert 0.6 < np.sqrt(np.mean(((found["period_s"] - periods) / found["period_error"])[right] ** 2)) < 1.7


def test_sessions_are_connected_and_the_error_covers_a_doubtful_count_of_turns():
    rng = np.random.default_rng(2)
    for days in ([0, 1.1, 3.3, 7.9, 20.2], [0, 30]):
        times = np.concatenate([pulses(rng, 1.2345, 600, 6, 0.005) + 1.2345 * (day * 86400 // 1.2345) for day in days])
        found = best(times, min_period=0.5)
        assert abs(found["period_s"] - 1.2345) < 4 * found["period_error"]
        assert (found["period_error"] < 1e-7) == (len(days) > 2)


def test_a_cycle_of_days_is_found_if_it_is_asked_for():
    rng = np.random.default_rng(3)
    days = np.array([day for day in range(400) if day / 16.35 % 1 < 0.2 and rng.uniform() < 0.6])
    mjd = 59000 + days + rng.uniform(0, 0.01, len(days))
    found = hodr.period(mjd=mjd, min_period=1e4, max_period=100 * 86400).periods[0]
    assert found["period_s"] / 86400 == pytest.approx(16.35, abs=0.15)
    assert found["chance"] < 0.01


def test_times_without_a_period_are_seldom_convincing():
    rng = np.random.default_rng(4)
    kinds = [
        lambda: rng.uniform(0, 200, rng.integers(5, 60)),
        lambda: np.cumsum(rng.weibull(0.35, 60)),
        lambda: np.concatenate([at + rng.exponential(10 ** rng.uniform(-2, 0), 5) for at in rng.uniform(0, 200, 12)]),
        lambda: np.cumsum(rng.lognormal(-1, 0.6, 200)),
        lambda: np.cumsum(0.05 + rng.exponential(0.1, 300)),
    ]
    assert sum(best(kind())["chance"] < 0.01 for kind in kinds for _ in range(20)) <= 2
    daily = np.concatenate([86400 * day + rng.uniform(0, 300, 3) for day in range(30)])
    assert best(daily, min_period=10, max_period=2e5)["chance"] > 0.01


@pytest.mark.parametrize(("count", "days"), [(500, 500), (1600, 50)], ids=["a pulse or two a day", "many a day"])
def test_an_hour_at_the_same_time_each_day_makes_no_period(count, days):
    rng = np.random.default_rng(7)
    assert best(rng.uniform(0, 3600, count) + 86400 * rng.integers(0, days, count))["chance"] > 0.01


def test_a_multiple_that_puts_seven_pulses_in_two_phases_is_not_taken():
    rng = np.random.default_rng(8)
    turns = np.array([15, 103, 183, 248, 327, 416, 504])
    assert best(3.287 * (turns + 0.003 * rng.normal(size=7)))["period_s"] == pytest.approx(3.287, abs=1e-3)


@pytest.mark.parametrize("step", [0.00983, 0.01])
def test_the_grid_of_samples_is_no_period(command, step):
    times = np.rint(np.random.default_rng(5).uniform(0, 100, 80) / step) * step
    np.savetxt("times.txt", times, "%.6f")
    command("period", "times.txt", "-o", "out")
    assert float(rows("out", "periods.csv")[0]["chance"]) > 0.01


TIMES = np.sort(pulses(np.random.default_rng(6), 0.7, 60, 12, 0.003))


@pytest.mark.parametrize(
    ("heading", "row", "words"),
    [
        ("", lambda t: f"{t:.6f}", []),
        ("", lambda t: f"{60000 + t / 86400:.12f}", []),
        ("Our pulses\r\n\r\nS/N;Time (s)\r\n", lambda t: f"9;{t:.6f}\r".replace(".", ","), []),
        ("# time_ms snr\n", lambda t: f"{1e3 * t:.3f} 9", []),
        ("mjd,mjd_bary\n", lambda t: f"59000,{60000 + t / 86400:.12f}", []),
        ("snr,UTC\n", lambda t: f"9,2024-07-19 16:36:{t:09.6f}", []),
        ("snr,tcand\n", lambda t: f"9,{t:.6f}", ["--column", "tcand"]),
    ],
)
def test_tables_are_read_as_people_write_them(command, heading, row, words):
    Path("rrat.txt").write_text(heading + "".join(row(t) + "\n" for t in TIMES))
    command("period", "rrat.txt", "-o", "out", *words)
    (found,) = rows("out", "periods.csv")
    assert (found["source"], found["pulses"]) == ("rrat", "12")
    assert float(found["period_s"]) == pytest.approx(0.7, abs=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [("1 2\n3 4\n", "2 columns without names"), ("a,b\nc,d\n", "--column"), ("mjd\n1\nsoon\n", ":3")],
)
def test_a_table_without_plain_times_is_refused(command, text, message):
    Path("times.txt").write_text(text)
    assert message in command("period", "times.txt", "-o", "out", status=1).stderr
    assert not Path("out").exists()


def test_each_source_of_a_run_has_its_period_waiting_times_and_rate(command):
    turns = np.array([1, 2, 4, 7, 8, 11, 15, 16, 19, 21, 24, 25])
    seen = [(0.5123 * turn, 100, 20, 3) for turn in turns] + [(time, 220, 20, 3) for time in (2.9, 11.6)]
    here = {"seconds": 14, "raj": 53432, "dej": 220052}
    observe("data/a.fil", seen, **here)
    observe("data/a-other-beam.fil", seen[:3], seed=1, **here)
    observe("data/b-quiet.fil", seed=2, mjd=60001.0, dropout=(2, 6), **here)
    observe("data/c-elsewhere.fil", seed=3, mjd=60002.0, raj=10000, dej=0)
    command("search", "data", "-o", "run", *QUICK)
    command("period", "run", "-o", "out", "--telescope", "effelsberg")
    first, second = rows("out", "periods.csv")
    assert (first["pulses"], first["clock"], second["pulses"], second["period_s"]) == ("12", "barycentric", "2", "")
    assert float(first["period_s"]) == pytest.approx(0.5123, abs=3e-4)
    waited = [float(row["waiting_s"]) for row in rows("out", "waiting_times.csv") if row["source"] == first["source"]]
    assert waited == pytest.approx(0.5123 * np.diff(turns), abs=0.004)
    rate = {name: float(value) for name, value in rows("out", "rates.csv")[0].items() if name != "source"}
    assert rate["searched_s"] == pytest.approx(24, abs=0.3)
    counts = (
        np.array([rate[name] for name in ("per_hour_low", "per_hour", "per_hour_high")]) * rate["searched_s"] / 3600
    )
    assert counts == pytest.approx([6.2006, 12, 20.9616], rel=1e-3)  # Poisson's 95 % limits


def test_the_crab_s_period_comes_from_each_of_the_fullest_files(recording):
    files = collections.defaultdict(list)
    with recording("Astron_2024/crab_pulses_catalog.csv").open() as table:
        for row in csv.DictReader(table):
            files[row["fil_file"]].append(float(re.search(r"tcand_([\d.]+)", row["filename"])[1]))
    for times in sorted(files.values(), key=len)[-4:]:
        found = hodr.period(time_s=times).periods[0]
        assert found["period_s"] == pytest.approx(0.0338288, abs=2e-7)
        assert found["chance"] < 1e-10


def test_a_pulsar_s_period_comes_from_its_time_series(recording):
    found = hodr.period(hodr.search(recording("whole/GBT_J1807-0847.tim"))).periods[0]
    assert found["period_s"] == pytest.approx(0.16371, abs=2e-5)

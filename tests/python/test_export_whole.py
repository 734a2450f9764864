"""Dedispersed series, and whole files cleaned or averaged."""

import hodr
import numpy as np
import pytest
from exports import GLANCE, K, noise, only, read_fil, write_fil
from surveys import rows

TSAMP = 0.001
FREQ = 1500 - 2.0 * np.arange(128)
PLACE = {"src_raj": 53432.0, "src_dej": 220052.0, "source_name": "Crab"}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def delays(dm, tsamp=TSAMP):
    return np.rint(K * dm * (FREQ**-2 - 1500**-2) / tsamp).astype(int)


def pulsar(samples, dm, period, width, snr, tsamp=TSAMP):
    """Boxes of `width` samples at the start of every `period`, in units of the noise."""
    return ((np.arange(samples)[:, None] - delays(dm, tsamp)) % period < width) * snr / np.sqrt(128 * width)


def observe(path, signal, **fields):
    data = 100 + 10 * (np.random.default_rng(1).standard_normal(signal.shape, np.float32) + signal)
    return write_fil(path, data.astype(np.float32), **PLACE | fields)


def series(path, dm, **options):
    hodr.export(path, "out.dat", to="series", dm=dm, overwrite=True, **options)
    return np.fromfile("out.dat", np.float32)


def fold(values, period):
    profile = values[: len(values) // period * period].reshape(-1, period).mean(axis=0)
    return profile - np.median(profile)


def test_a_series_is_the_sum_along_the_sweep_and_says_when_it_begins(command, tmp_path):
    observe(tmp_path / "a.fil", np.zeros((9001, 128)))
    data = read_fil("a.fil")[1]
    command(
        "export",
        "a.fil",
        "--to",
        "series",
        "--dm",
        "0,56.771",
        "-o",
        "out",
        "--start",
        0.504,
        "--samples",
        3,
        "--no-clean",
    )
    for name, dm in [("a_DM0.00.tim", 0), ("a_DM56.771.tim", 56.771)]:
        header, values = read_fil(tmp_path / "out" / name)
        expected = data[np.arange(504, 9001 - delays(dm)[-1])[:, None] + delays(dm), np.arange(128)].sum(axis=1)
        expected = expected[: len(expected) // 3 * 3].reshape(-1, 3).sum(axis=1)
        assert np.corrcoef(values[:, 0], expected)[0, 1] > 0.995
        assert values.std() == pytest.approx(1, abs=0.04)
        assert (header["data_type"], header["refdm"], header["fch1"], header["tsamp"]) == (2, dm, 1500, 0.003)
        assert (header["tstart"] - 60000.5) * 86400 == pytest.approx(0.504, abs=2e-6)


@pytest.mark.parametrize(("dm", "width", "snr"), [(100, 1, 12), (100, 4, 3), (30, 16, 6), (50, 400, 4), (10, 20, 1)])
def test_faint_pulses_of_any_width_keep_their_area_and_their_place(tmp_path, dm, width, snr):
    path = observe(tmp_path / "a.fil", pulsar(100000, dm, 5003, width, snr))
    cleaned, plain = (fold(series(path, dm, clean=clean), 5003) for clean in (True, False))
    assert plain[:width].sum() / np.sqrt(width) == pytest.approx(snr, abs=0.7 + 0.05 * snr)
    assert cleaned[:width].sum() == pytest.approx(plain[:width].sum(), rel=0.1)
    assert np.std(cleaned[width:]) < 1.05 * np.std(plain[width:])


@pytest.mark.parametrize(("dm", "width", "snr"), [(100, 4, 100), (200, 200, 12), (10, 20, 5)])
def test_a_pulsar_that_is_louder_than_the_noise_is_turned_down_and_not_erased(tmp_path, dm, width, snr):
    path = observe(tmp_path / "a.fil", pulsar(30000, dm, 15 * width + 201, width, snr))
    assert fold(series(path, dm), 15 * width + 201)[:width].sum() / np.sqrt(width) > snr / 3


def test_hum_drift_and_sparks_are_taken_out_and_a_faint_pulsar_is_left(tmp_path):
    rng, time_s = np.random.default_rng(2), np.arange(60000)[:, None] * TSAMP
    rfi = 0.5 * np.sin(2 * np.pi * 50 * time_s) * np.linspace(0, 2, 128) ** 4 + 0.3 * np.sin(2 * np.pi * 1.7 * time_s)
    rfi[rng.integers(0, 60000, 300), rng.integers(0, 128, 300)] += 300
    path = observe(tmp_path / "a.fil", rfi + pulsar(60000, 150, 337, 8, 1.5))
    dirty, cleaned = series(path, 150, clean=False), series(path, 150)
    assert dirty.std() > 2 * cleaned.std()
    slow_dirty, slow_cleaned = (own[:59000].reshape(-1, 100).sum(axis=1).std() for own in (dirty, cleaned))
    assert slow_dirty > 10 * slow_cleaned
    for hz in (50, 1.7):  # at DM 0, where no sweep hides them
        wave = np.exp(2j * np.pi * hz * time_s[:, 0])
        assert abs(series(path, 0) @ wave) < 0.1 * abs(series(path, 0, clean=False) @ wave)
    assert fold(cleaned, 337)[:8].sum() / np.sqrt(8) / cleaned.std() == pytest.approx(1.5, abs=0.3)


def test_how_the_work_is_cut_up_changes_nothing(tmp_path):
    path = observe(tmp_path / "a.fil", pulsar(30011, 80, 701, 5, 30, 1e-4), tsamp=1e-4)
    whole = series(path, 80, start=0.1234)
    assert len(whole) == (30011 - 1232 - delays(80, 1e-4)[-1]) // 2 * 2
    assert np.array_equal(series(path, 80, start=0.1234, block_samples=512, threads=1), whole)


@pytest.mark.parametrize("barycentric", [0, 1])
@pytest.mark.parametrize("name", ["s.tim", "s.dat"])
def test_a_pulse_arrives_at_the_same_time_in_the_series(command, tmp_path, name, barycentric):
    signal = pulsar(4000, 300, 10**6, 4, 25)
    observe(tmp_path / "a.fil", np.roll(signal, 2000, axis=0), barycentric=barycentric)
    command("export", "a.fil", "--to", "series", "--dm", 300, "-o", name, "--start", 0.4)
    for path in ("a.fil", name):
        command("search", path, "-o", f"of-{path}", "--dm-max", 400, "--telescope", "parkes")
    (first,), (second,) = rows("of-a.fil"), rows(f"of-{name}")
    assert (float(second["dm"]), float(second["time_s"])) == pytest.approx((300, 1.602), abs=5e-4)
    assert float(second["mjd_bary"]) == pytest.approx(float(first["mjd_bary"]), abs=0.002 / 86400, rel=0)
    uncorrected_s = (float(second["mjd_bary"]) - 60000.5) * 86400 - (2.002 - K * 300 / 1500**2)
    assert (abs(uncorrected_s) < 5e-4) == bool(barycentric)
    if name == "s.dat":  # PRESTO's barycentred epoch is at infinite frequency
        (line,) = (line for line in (tmp_path / "s.inf").read_text().splitlines() if "Epoch" in line)
        late_s = (float(line.split("=")[1]) - 60000.5) * 86400
        assert late_s == pytest.approx(0.4 - barycentric * K * 300 / 1500**2, abs=2e-6)


def test_a_cleaned_file_keeps_the_burst_and_the_run_s_masks(command, tmp_path):
    signal = np.roll(pulsar(6000, 200, 10**6, 12, 25), 3000, axis=0)[:, ::-1]
    observe(tmp_path / "a.fil", signal + 0.3 * np.sin(np.arange(6000) / 3)[:, None], fch1=FREQ[-1], foff=2.0)
    command("search", "a.fil", "-o", "run", *GLANCE, "--zap", "0-3")
    command("export", "run", "--to", "fil", "--whole", "-o", "out", "--samples", 2, "--channels", 4, "--zap", "124-127")
    header, values = read_fil(only("out", "a_clean.fil"))
    assert (header["fch1"], header["foff"], header["tsamp"], header["nbits"], values.shape) == (
        1497,
        -8,
        0.002,
        8,
        (3000, 32),
    )
    assert (values[:, [0, -1]] == 64).all()
    assert (values[:, 1:-1].mean(), values[:, 1:-1].std()) == pytest.approx((64, 10), abs=0.4)
    (found,) = hodr.search("out/a_clean.fil", dm_max=400, clean=False)
    (before,) = hodr.search("a.fil", dm_max=400, zap="0-3,124-127")
    assert found["dm"] == pytest.approx(200, abs=3)
    assert found["snr"] > 0.9 * before["snr"]


@pytest.mark.parametrize(("kind", "bits"), [(np.uint8, 16), (np.int8, 16), (np.float32, 32)])
def test_raw_data_are_summed_without_loss(tmp_path, kind, bits):
    data = noise((70003, 48), kind, mean=0 if kind is np.int8 else 100)
    write_fil(tmp_path / "a.fil", data, **({"signed": -1} if kind is np.int8 else {}))
    hodr.export("a.fil", "b.fil", to="fil", raw=True, samples=5, channels=3)
    header, values = read_fil("b.fil")
    expected = (data[:70000].astype(float) + 128 * (kind is np.int8)).reshape(-1, 5, 16, 3).sum(axis=(1, 3))
    assert (header["nbits"], header["fch1"], header["foff"], header["tsamp"]) == (bits, 1498, -6, 0.005)
    np.testing.assert_allclose(values, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--to series", 2, "needs its DM"),
        ("--to series --dm=-3", 2, "Give 0 to"),
        ("--to series --dm 1e5", 1, "Lower --dm"),
        ("--to series --dm 5 --channels 2", 2, "--channels does nothing"),
        ("--to series --dm 5 --top 2", 2, "choice of candidates"),
        ("--to fil --dm 5", 2, "--dm does nothing"),
        ("--to fil --raw --zap 3", 2, "without --raw"),
        ("--to fil --channels 5", 1, "groups of 5"),
        ("--to fil --samples 0", 2, "1 or more"),
        ("--to fil --samples 501", 1, "Average fewer"),
        ("--to presto --samples 2", 2, "--samples does nothing"),
    ],
)
def test_what_cannot_work_is_refused(command, tmp_path, words, status, message):
    write_fil(tmp_path / "a.fil", noise((500, 16)))
    assert message in command("export", "a.fil", "-o", "out", *words.split(), status=status).stderr
    assert not (tmp_path / "out").exists()


def test_the_data_are_never_replaced_and_a_bad_file_does_not_stop_the_rest(command, tmp_path):
    before = write_fil(tmp_path / "a.fil", noise((500, 16))).read_bytes()
    assert "holds the data" in command("export", "a.fil", "--to", "fil", "-o", "a.fil", "--overwrite", status=1).stderr
    assert (tmp_path / "a.fil").read_bytes() == before
    (tmp_path / "bad.fil").write_text("no data")
    assert "bad.fil" in command("export", "bad.fil", "a.fil", "--to", "dat", "--dm", 5, "-o", "out", status=1).stderr
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a_DM5.00.dat", "a_DM5.00.inf"]

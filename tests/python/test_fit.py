import subprocess
import sys
from pathlib import Path

import bursts
import hodr
import manual
import numpy as np
import pytest
from surveys import rows

BAND = bursts.Band(64, step=6.0, tsamp=512e-6)
SEARCH = {"dm_max": 200, "width_max": 0.05, "device": "cpu"}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def component(time_s, fwhm_s=0.003, centre_mhz=1330, band_mhz=180, **more):
    return {"time_s": time_s, "fwhm_s": fwhm_s, "centre_mhz": centre_mhz, "band_mhz": band_mhz, "weight": 1, **more}


def fitted(drawn, observing=None, searching=None, **options):
    bursts.observe("a.fil", drawn, BAND, **{"seconds": 0.5 * len(drawn) + 0.6, **(observing or {})})
    return hodr.fit(hodr.search("a.fil", **SEARCH, **(searching or {})), sefd=bursts.SEFD, **options)


def agrees(row, name, truth):
    return abs(row[name] - truth) < 4 * row[name + "_error"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A burst of two components at 0.5 s, and a single one at 1 s."""
    folder = tmp_path_factory.mktemp("run")
    drawn = [bursts.Burst(60, 60, [component(0.5), component(0.509, centre_mhz=1280, weight=2)])]
    bursts.observe(folder / "=a b.fil", [*drawn, bursts.Burst(60, 30, [component(1)])], BAND, 1.6)
    return hodr.search(folder / "=a b.fil", folder / "out", **SEARCH)


def test_components_errors_and_fluences_of_a_population():
    rng, band = np.random.default_rng(1), bursts.Band(64, step=6.0)
    drawn = [bursts.draw(rng, 0.25 * (i + 1), band, dm=rng.uniform(30, 70)) for i in range(300)]
    bursts.observe("a.fil", drawn, band, 76)
    right, pulls, fluences, claimed = bursts.score(drawn, hodr.fit(hodr.search("a.fil", **SEARCH), sefd=bursts.SEFD))
    assert right.mean() >= 0.9
    assert fluences.mean() == pytest.approx(1, abs=0.02)
    assert claimed.mean() < 0.02
    assert len(pulls) == 11
    assert 0.6 < np.mean(abs(np.concatenate(list(pulls.values()))) < 1) < 0.76
    for name, own in pulls.items():
        assert np.mean(abs(own) < 1) == pytest.approx(0.68, abs=3.5 * 0.47 / np.sqrt(len(own))), name


def test_at_a_known_dm_a_slope_is_drift_and_other_sources_are_left_out():
    drawn = [bursts.Burst(60, 60, [component(0.5, slope=-2e-5)]), bursts.Burst(170, 40, [component(1)])]
    (row,) = fitted(drawn, dm=60).bursts
    assert (row["components"], row["dm_structure"], row["scatter_s"]) == (1, 60, 0)
    assert agrees(row, "drift_mhz_per_ms", -50)
    assert agrees(row, "time_s", 0.5)


def test_scintillation_a_power_law_and_coherent_data_are_one_component_each():
    patchy = np.random.default_rng(1).exponential(size=32).repeat(2)[:, None]
    drawn = [
        bursts.Burst(60, 100, [component(0.5)], gains=patchy),
        bursts.Burst(60, 150, [component(1, index=-4)]),
        bursts.Burst(150, 40, [component(1.5, fwhm_s=0.001)], coherent_dm=150),
    ]
    fit = fitted(drawn, mask=False)
    assert list(fit.bursts["components"]) == [1, 1, 1]
    for row, own, burst in zip(fit.bursts, fit.components, drawn, strict=True):
        assert agrees(row, "dm_structure", burst.dm)
        assert agrees(row, "fluence_jy_ms", burst.truth["fluence_jy_ms"])
        assert agrees(own, "fwhm_s", burst.components[0]["fwhm_s"])


def test_only_the_dm_that_is_left_within_the_channels_smears():
    drawn = [bursts.Burst(190, 150, [component(0.5, fwhm_s=0.002)], coherent_dm=110)]
    (own,) = fitted(drawn, searching={"coherent_dm": 110}).components
    assert agrees(own, "fwhm_s", 0.002)
    assert not agrees(fitted(drawn).components[0], "fwhm_s", 0.002)


@pytest.mark.parametrize(("widths", "components"), [(4, [2]), (9, [1, 1])])
def test_five_widths_part_two_bursts(widths, components):
    fit = fitted([bursts.Burst(60, 60, [component(0.5), component(0.5 + 0.003 * widths)])])
    assert list(fit.bursts["components"]) == components


def test_masked_channels_coarse_samples_and_the_start_of_the_file_leave_the_fluence_right():
    def digitise(data):
        return np.packbits(data > 0, axis=1, bitorder="little")

    wide = [bursts.Burst(60, 25, [component(0.5 * i, fwhm_s=0.02, band_mhz=900)]) for i in range(1, 7)]
    fit = fitted(wide, {"alter": digitise, "bits": 1})
    assert np.mean(fit.bursts["fluence_jy_ms"]) == pytest.approx(wide[0].truth["fluence_jy_ms"], rel=0.08)
    early = bursts.Burst(100, 60, [component(-0.01)])
    (row,) = fitted([early], searching={"zap": "30-39"}).bursts
    assert agrees(row, "fluence_jy_ms", early.truth["fluence_jy_ms"])
    assert agrees(row, "time_s", -0.01)


def test_the_command_writes_tables_pictures_and_arrival_times(command, run):
    command("fit", run.path, "-o", "fit", "--telescope", "parkes", "--plot-dm", 61, "--plot-seconds", 0.1,
            "--plot-band", "1200:1450", "--plot-samples", 2, "--plot-channels", 4)  # fmt: skip
    found, parts = rows("fit", "bursts.csv"), rows("fit", "components.csv")
    assert [(row["components"], row["source"], row["fluence_jy_ms"]) for row in found] == [
        (n, "repeater 1", "") for n in "21"
    ]
    assert [row["component"] for row in parts] == ["1", "2", "1"]
    assert found[0]["mjd_bary"] == parts[1]["mjd_bary"] != ""
    for row in found:
        assert Path(f"fit/burst-{int(row['id']):06}.png").read_bytes().startswith(b"\x89PNG")
    heading, *lines = Path("fit/arrivals.tim").read_text().splitlines()
    assert heading == "FORMAT 1"
    for line, time_s in zip(lines, (0.509, 1), strict=True):
        _, mhz, mjd, error_us, site, *flags = line.split()
        arrival_s = time_s + bursts.K * 60 * (float(mhz) ** -2 - 1500**-2)
        assert (float(mjd) - 60000) * 86400 == pytest.approx(arrival_s, abs=4e-6 * float(error_us))
        assert (site, flags[:2]) == ("parkes", ["-file", "=a_b.fil"])
    assert "--overwrite" in command("fit", run.path, "-o", "fit", status=1).stderr
    command(
        "fit", run.path, "-o", "fit", "--overwrite", "--telescope", "askap", "--format", "pdf", "--id", found[1]["id"]
    )
    assert Path("fit/arrivals.tim").read_text().split()[3:7:3] == ["0", "@"]
    assert len(list(Path("fit").glob("*.pdf"))) == 1


def test_any_number_of_threads_gives_the_same_fit(run):
    assert repr(hodr.fit(run, threads=1).components) == repr(hodr.fit(run).components)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--sefd", "0"], 2, "SEFD"),
        (["--npol", "1"], 2, "--sefd"),
        (["--id", "999"], 2, "No candidate has the id 999"),
        (["--format", "gif"], 2, "gif"),
        (["--plot-band", "1400:1300"], 2, "lower first"),
        (["--data", "elsewhere"], 1, "is not there"),
    ],
)
def test_what_cannot_work_is_refused(command, run, words, status, message):
    assert message in command("fit", run.path, "-o", "fit", *words, status=status).stderr
    assert not Path("fit").exists()


def test_waterfalls_are_the_file_s_values_along_the_sweep(run):
    file = run[0]["file"]
    data = np.frombuffer(Path(file).read_bytes()[-3125 * 64 * 4 :], np.float32).reshape(-1, 64)
    raw = hodr.waterfall(
        file, 100 * BAND.tsamp, 140 * BAND.tsamp, dm=60, samples=2, channels=4, normalise=False, zap="0-3"
    )
    shifts = np.rint(bursts.K * 60 * (BAND.freq**-2 - 1500**-2) / BAND.tsamp).astype(int)
    expected = data[100 + shifts[:, None] + np.arange(40), np.arange(64)[:, None]].reshape(16, 4, 20, 2).mean((1, 3))
    assert np.isnan(raw.values[0]).all()
    assert raw.values[1:] == pytest.approx(expected[1:], abs=1e-5)
    assert raw.freq_mhz == pytest.approx(BAND.freq.reshape(16, 4).mean(1))

    own = run.waterfall(run[-1]["id"], channels=2)
    assert own.time_s[np.nansum(own.values, axis=0).argmax()] == pytest.approx(1, abs=0.001)
    assert np.nanstd(own.values[:, :20]) == pytest.approx(1, abs=0.15)
    assert np.isnan(run.waterfall(time_s=-1, seconds=0.1).values).all()
    with pytest.raises(hodr.ConfigError, match="2\\^28"):
        run.waterfall(time_s=1, seconds=1e5)


def test_python_exports_and_plots(run):
    assert hodr.export(run, "cuts", to="fil", top=1) == hodr.Exported(candidates=1, files=1, failed=0)
    (path,) = hodr.plot(run, "plots", ids=run["id"][0], format="svg")
    assert "<svg" in path.read_text()
    with pytest.raises(hodr.ConfigError, match="dpi"):
        hodr.plot(run, "plots", dpi="fine")


def test_the_structure_dm_of_a_real_pulse(recording):
    """The cut-out is set back along its sweep, in noise of its own level."""
    pulse, band = (
        np.load(recording("DM_phase/B0355+54_DM57.2403.npy"))[::-1],
        bursts.Band(128, 798.6375, 3.125, 983.04e-6),
    )
    off = np.delete(pulse, np.s_[35:70], axis=1)
    data = np.random.default_rng(1).standard_normal((3000, 128), np.float32)
    for c, delay in enumerate(bursts.K * 57.2403 * (band.freq**-2 - band.top**-2)):
        first = 1000 + round(delay / band.tsamp)
        if off[c].std() > 0:
            data[first : first + 100, c] = (pulse[c] - off[c].mean()) / off[c].std()
    bursts.write("a.fil", data, band)
    found = hodr.fit(hodr.search("a.fil", dm_max=100)).bursts
    row = found[np.nanargmax(found["snr"])]
    assert row["dm_structure_error"] < 0.03
    assert row["dm_structure"] == pytest.approx(57.142, abs=2 * row["dm_structure_error"])


def test_the_worked_example_in_python_and_as_the_manual_s_commands(program):
    script = Path(__file__).parents[2] / "examples/campaign/campaign.py"
    subprocess.run([sys.executable, script, "campaign", program], check=True)
    manual.follow(manual.commands("campaign.md", start="**1. Search"), program, "campaign")
    for made in ("campaign/", "campaign/my-"):
        assert [row["source"] for row in rows(made + "fit", "bursts.csv")] == ["R1"] * 24
        (best,) = rows(made + "period", "periods.csv")
        assert float(best["period_s"]) == pytest.approx(0.73113, abs=1e-5)
        assert float(best["chance"]) < 1e-6
    assert float(rows("campaign/my-rate", "rates.csv")[0]["per_hour"]) == pytest.approx(1440, rel=0.01)
    assert float(rows("campaign/my-limit", "fluence.csv")[-1]["share"]) == 1

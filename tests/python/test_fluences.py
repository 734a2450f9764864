"""Fluences where the data are not a plain filterbank: time series, crowded pulses, saturated samples and live cuts."""

import shutil
from pathlib import Path

import bursts
import hodr
import numpy as np
import pytest
from streams import SET_UP, SETTINGS

BAND = bursts.Band(64, step=6.0, tsamp=512e-6)
SEARCH = {"dm_max": 200, "width_max": 0.05, "device": "cpu"}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def burst(snr, *times, fwhm_s=0.003, band_mhz=1e4):
    shape = {"fwhm_s": fwhm_s, "centre_mhz": 1330, "band_mhz": band_mhz, "weight": 1}
    return bursts.Burst(60, snr, [{"time_s": time_s, **shape} for time_s in times])


def fitted(path, **options):
    return hodr.fit(hodr.search(path, **SEARCH), sefd=bursts.SEFD, **options).bursts


def ratios(rows, drawn):
    nearest = [np.nanargmin(abs(rows["time_s"] - one.components[0]["time_s"])) for one in drawn]
    return rows["fluence_jy_ms"][nearest] / [one.truth["fluence_jy_ms"] for one in drawn]


@pytest.mark.parametrize(
    ("name", "zap", "mhz"), [("s.dat", [], 384), ("s.tim", [], 384), ("s.dat", "0-31", 192), ("s.tim", "0-31", 192)]
)
def test_an_exported_series_has_the_fluences_of_its_filterbank(command, name, zap, mhz):
    drawn = [burst(40, 0.5 * i) for i in range(1, 13)]
    bursts.observe("a.fil", drawn, BAND, 7)
    hodr.export("a.fil", name, to="dat" if name == "s.dat" else "series", dm=60, clean=False, zap=zap)
    assert f"summed over {mhz} MHz" in command("info", name).stdout
    assert ratios(fitted(name), drawn).mean() == pytest.approx(1, abs=0.06)
    pulses = {"count": 2, "snr": 20, "width": 0.004, "dm": 0, "sefd": 20}
    in_series, in_spectra = (
        hodr.inject(path, **pulses, **SEARCH).injections["fluence_jy_ms"] for path in (name, "a.fil")
    )
    assert in_series == pytest.approx(in_spectra * np.sqrt(384 / mhz), rel=0.02)


def test_a_series_of_unknown_bandwidth_gives_no_flux(command):
    values = np.random.default_rng(1).standard_normal(4000, np.float32)
    values += 10 * np.exp(-0.5 * ((np.arange(4000) - 2000) / 3) ** 2)
    bursts.write("a.tim", values, bursts.Band(1), data_type=2, refdm=60.0)
    assert "a band that it does not state" in command("info", "a.tim").stdout
    run = hodr.search("a.tim")
    assert list(hodr.fit(run).bursts["components"]) == [1]
    for call in (lambda: hodr.fit(run, sefd=20), lambda: hodr.inject("a.tim", sefd=20)):
        with pytest.raises(hodr.InputError, match="Leave out --sefd"):
            call()
    hodr.export(run, "a.xml", to="voevent", voevent={"gain": 1, "tsys": 20, "npol": 2})
    assert 'name="flux"' not in Path("a.xml").read_text()


def test_the_pulses_of_a_real_pulsar_have_the_fluence_of_a_direct_sum(recording):
    values = np.frombuffer(recording("whole/GBT_J1807-0847.tim").read_bytes()[-131130 * 4 :], np.float32)
    band = bursts.Band(1, 920, 200, 163.84e-6)
    bursts.write("a.fil", values, band)
    rows = hodr.fit(hodr.search("a.fil"), sefd=bursts.SEFD).bursts
    shares = []
    for row in rows[(rows["snr"] > 15) & (rows["time_s"] > 0.1) & (rows["time_s"] < 21.3)]:
        at = round(row["time_s"] / band.tsamp)
        off = np.r_[values[at - 450 : at - 150], values[at + 150 : at + 450]]
        direct = (values[at - 80 : at + 80] - off.mean()).sum() / off.std() * band.noise_jy * band.tsamp * 1e3
        shares.append(rows["fluence_jy_ms"][abs(rows["time_s"] - row["time_s"]) < 0.015].sum() / direct)
    assert len(shares) > 100
    assert 0.7 < min(shares) and max(shares) < 1.25
    assert np.median(shares) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("bits", "packed", "snr", "band_mhz", "least_share"),
    [
        (8, True, 1000, 1e4, 0.5),
        (8, True, 400, 100, 0.3),
        (4, True, 200, 1e4, 0.3),
        (2, True, 25, 60, 0.15),
        (2, False, 25, 60, 0.15),
        (1, True, 30, 1e4, 0.05),
    ],
)
def test_what_the_digitiser_cut_off_is_restored(bits, packed, snr, band_mhz, least_share):
    drawn = [burst(snr, 0.7 * i, band_mhz=band_mhz) for i in range(1, 13)]
    bursts.observe("a.fil", drawn, BAND, 9.3, **bursts.digitiser(bits, packed))
    rows = fitted("a.fil")
    assert list(rows["components"]) == [1] * 12
    assert not rows["scatter_s"].any()
    assert ratios(rows, drawn).mean() == pytest.approx(1, abs=0.05)
    assert rows["saturated_share"].mean() > least_share


def test_a_saturated_pair_stays_a_pair_and_a_faint_burst_is_not_saturated():
    drawn = [burst(1000, 0.7, 0.712), burst(30, 1.6)]
    bursts.observe("a.fil", drawn, BAND, 2.4, **bursts.digitiser(8))
    rows = fitted("a.fil")
    assert list(rows["components"]) == [2, 1]
    assert ratios(rows, drawn)[0] == pytest.approx(1, abs=0.05)
    assert rows["saturated_share"][1] == 0


@pytest.mark.parametrize("more", [[], ["--bits", 2], ["--fch1", 1252, "--foff", 8]])
def test_a_live_run_is_fitted_in_its_cuts(command, more):
    band = dict(zip(SET_UP[::2] + more[::2], SET_UP[1::2] + more[1::2], strict=True))
    pulses = [f"--pulse=time={at},dm=200,width=0.004,snr=30" for at in (2, 5.9, 9)]
    command("simulate", "-o", "a.fil", *(word for pair in band.items() for word in pair), "--seconds", 12, *pulses)
    with Path("a.fil").open() as stream:
        command("ingest", "-", "-o", "live", "--rotate", 6, "--zap", "0-3", *SETTINGS, stdin=stream)
    run = hodr.search("a.fil", dm_max=400, zap="0-3", device="cpu")
    whole, live = (hodr.fit(own, sefd=20).bursts for own in (run, "live"))
    assert len(live) == 3
    assert live["fluence_jy_ms"] == pytest.approx(whole["fluence_jy_ms"], rel=0.03)
    assert live["time_s"] == pytest.approx(whole["time_s"], abs=1e-4)
    place = {"time_s": 2, "seconds": 0.1, "dm": 200, "normalise": False}
    np.testing.assert_array_equal(hodr.open_run("live").waterfall(**place).values, run.waterfall(**place).values)
    assert np.isnan(hodr.open_run("live").waterfall(**place | {"time_s": 4}).values).all()

    shutil.move("live/cuts", "kept")
    assert "only the cuts are kept" in command("fit", "live", status=1).stderr
    min(Path("kept").iterdir()).unlink()
    assert "Leaving out 1 bursts that have no cut" in command("fit", "live", "--data", "kept").stderr


def test_a_run_of_an_array_says_what_would_work():
    data = np.random.default_rng(1).standard_normal((2000, 32), np.float32)
    run = hodr.search(data, tsamp=0.001, fch1=1500, foff=-8, dm_max=50)
    with pytest.raises(hodr.InputError, match="Write the array to a filterbank"):
        run.waterfall(time_s=1, seconds=0.1)

import json

import numpy as np
import pandas as pd
import pytest

SETUP = ["--channels", 64, "--fch1", 1500, "--foff", -2, "--tsamp", 0.001]
QUICK = ["--dm-max", 300, "--width-max", 0.05, "--device", "cpu"]


@pytest.fixture(scope="module")
def noise(command, tmp_path_factory):
    path = tmp_path_factory.mktemp("inject") / '=noise, "8".fil'
    command("simulate", "-o", path, *SETUP, "--seconds", 100)
    return path


def inject(command, folder, *words, status=0):
    done = command("inject", *QUICK, *words, "-o", folder, status=status)
    summary = json.loads((folder / "completeness.json").read_text())
    return summary, pd.read_csv(folder / "injections.csv"), done


def test_completeness_of_white_noise(command, noise, tmp_path):
    summary, pulses, done = inject(command, tmp_path, noise, "--count", 400)
    assert len(pulses) == summary["injected"] == 400
    assert set(pulses.file) == {str(noise)}
    assert (pulses.fate == "found").sum() == summary["found"]
    # Fitting adds about 3 to the squared S/N, so half are found a little under the threshold of 7.
    assert 5.5 < summary["snr_50"]["low"] < 6.8 < summary["snr_50"]["high"] < 8
    assert summary["snr_90"]["low"] < summary["snr_90"]["value"] < summary["snr_90"]["high"] < 10.5
    assert 0.94 < summary["recovered"]["value"] < 1.03
    assert f"{summary['snr_90']['value']:.2f}" in done.stdout

    bins = pd.read_csv(tmp_path / "completeness.csv")
    assert set(bins.property) == {"snr", "dm", "fwhm_s"}
    for row in bins.itertuples():
        inside = pulses[pulses[row.property].between(row.low, row.high)]
        assert (len(inside), (inside.fate == "found").sum()) == (row.injected, row.found)
        assert row.share_low <= row.share <= row.share_high
    if "without cairo" not in done.stderr:
        assert (tmp_path / "completeness.png").read_bytes().startswith(b"\x89PNG")
        assert (tmp_path / "completeness.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(("bits", "kept"), [(1, 0.798), (2, 0.939)])
def test_few_bits_lose_what_theory_says(command, tmp_path, bits, kept):
    # The theory is for pulses that are weak in each sample, as wide ones are.
    command("simulate", "-o", tmp_path / "few.fil", *SETUP, "--seconds", 100, "--bits", bits)
    summary, _, _ = inject(command, tmp_path, tmp_path / "few.fil", "--count", 100, "--snr", 15, "--width", "0.03:0.04")
    assert summary["recovered"]["value"] == pytest.approx(kept, abs=0.04)


def test_narrow_scattered_drifting_pulses_are_matched(command, noise, tmp_path):
    shape = ["--bandwidth", "25:60", "--scattering", "0.001:0.01", "--drift=-8000:-3000", "--dm", "100:250"]
    summary, pulses, _ = inject(command, tmp_path, noise, "--count", 60, "--snr", "20:30", *shape)
    assert summary["found"] >= 58
    assert pulses.drift_mhz_per_s.between(-8000, -3000).all()
    assert pulses.band_centre_mhz.between(1374, 1500).all()


def test_pulses_already_there_are_not_found(command, tmp_path):
    train = [word for i in range(1, 40) for word in ("--pulse", f"time={i / 4},dm=100,width=0.01,snr=20")]
    command("simulate", "-o", tmp_path / "pulsar.fil", *SETUP, "--seconds", 10, *train)
    words = ["--count", 100, "--snr", 0.01, "--dm", 100, "--width", 0.01]
    summary, _, _ = inject(command, tmp_path, tmp_path / "pulsar.fil", *words)
    assert summary["found"] == 0
    assert summary["confused"] > 10
    assert summary["missed"] > 10


def test_the_same_for_any_threads_and_blocks(command, noise, tmp_path):
    words = [noise, "--count", 30, "--start", 10, "--duration", 20]
    _, one, _ = inject(command, tmp_path / "one", *words, "--threads", 1)
    _, two, _ = inject(command, tmp_path / "two", *words, "--threads", 2, "--block-samples", 2048)
    pd.testing.assert_frame_equal(one, two)
    assert one.time_s.between(10, 30).all()


def test_files_share_the_pulses_and_a_bad_one_is_reported(command, noise, tmp_path):
    command("simulate", "-o", tmp_path / "short.fil", *SETUP, "--seconds", 25)
    (tmp_path / "bad.fil").write_text("not a filterbank")
    files = [tmp_path / "short.fil", tmp_path / "bad.fil", noise]
    summary, pulses, _ = inject(command, tmp_path / "out", *files, "--count", 50, status=1)
    assert pulses.file.value_counts().to_dict() == {str(noise): 40, str(files[0]): 10}
    assert [entry["file"] for entry in summary["failed"]] == [str(files[1])]


def test_earlier_results_are_kept(command, noise, tmp_path):
    words = [noise, "--duration", 5, "-o", tmp_path, *QUICK]
    command("search", *words)
    command("inject", *words, "--count", 2)
    assert "--overwrite" in command("inject", *words, "--count", 3, status=1).stderr
    assert len(pd.read_csv(tmp_path / "injections.csv")) == 2
    command("inject", *words, "--count", 3, "--overwrite")
    assert len(pd.read_csv(tmp_path / "injections.csv")) == 3
    assert (tmp_path / "candidates.csv").exists()


@pytest.mark.parametrize(
    "option",
    ["--snr=20:5", "--snr=5-20", "--snr=0", "--dm=-1", "--count=0", "--count=1e9", "--centre=1400", "--drift=-5:5"],
)
def test_a_bad_population_is_named(command, noise, tmp_path, option):
    done = command("inject", noise, "-o", tmp_path / "out", option, status=2)
    assert option.split("=")[0] in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["your/28.fil", "your/28.fits"])
def test_a_real_recording(command, recording, tmp_path, name):
    summary, _, _ = inject(command, tmp_path, recording(name), "--count", 30, "--snr", "15:30", "--duration", 6.4)
    assert summary["found"] >= 28
    assert 0.85 < summary["recovered"]["value"] < 1.05


def test_completeness_in_jy_ms_follows_the_radiometer_equation(command, noise, tmp_path):
    summary, pulses, done = inject(command, tmp_path, noise, "--count", 300, "--sefd", 30, "--width", "0.004:0.016")
    # A Gaussian's matched S/N is its area over the noise in 1.505 FWHM, which sampling widens a little.
    per_snr = 1e3 * 30 * np.sqrt(1.505 * np.hypot(pulses.fwhm_s, 0.0009) / (2 * 128e6))
    assert pulses.fluence_jy_ms.to_numpy() == pytest.approx(pulses.snr * per_snr, rel=0.04)
    half, most = summary["fluence_50"], summary["fluence_90"]
    assert half["value"] == pytest.approx(summary["snr_50"]["value"] * per_snr.median(), rel=0.1)
    assert most["value"] == pytest.approx(summary["snr_50"]["value"] * per_snr.quantile(0.9), rel=0.2)
    assert half["low"] < half["value"] < half["high"] < most["low"] < most["value"] < most["high"]
    assert "Jy ms of 90 %" in done.stdout
    curve = pd.read_csv(tmp_path / "fluence.csv")
    assert curve.share.is_monotonic_increasing
    assert np.interp(most["value"], curve.fluence_jy_ms, curve.share) == pytest.approx(0.9, abs=0.03)

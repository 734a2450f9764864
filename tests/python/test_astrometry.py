"""The expected values are astropy's, with its built-in ephemeris, and pygedm's."""

from decimal import Decimal

import hodr
import numpy as np
import pytest
from streams import as_dada
from surveys import QUICK, observe, rows

PARKES = "-4554231.5,2816759.1,-3454036.3"


def correction_s(row, mjd, top_mhz=1500):
    """TDB at the barycentre, less the start's MJD and the seconds from then to the arrival at infinite frequency."""
    since_s = float((Decimal(row["mjd_bary"]) - Decimal(mjd)) * 86400)
    return since_s - float(row["time_s"]) + 4148.808 * float(row["dm"]) / top_mhz**2


@pytest.mark.parametrize(
    ("site", "mjd", "raj", "dej", "expected_s", "galactic"),
    [
        ("Arecibo", 57753.99998263889, 203800, 10000, -327.292411, (46.758914, -23.019486)),  # across a leap second
        ("FAST", 57578.647189511576, 63600, 440000, -396.871815, (171.193638, 15.882238)),
        ("Green Bank", 54335.99720993579, 195800, -210000, 486.445678, (20.509126, -23.662257)),
        ("meerkat", 51698.45033936665, 214700, 340000, 55.093747, (84.750990, -14.865109)),
        (PARKES, 55981.78578570071, 12400, -380000, -262.335884, (272.798355, -77.157607)),
    ],
)
def test_barycentric_times_and_galactic_positions(command, tmp_path, site, mjd, raj, dej, expected_s, galactic):
    observe(tmp_path / "a.fil", [(2.8, 200, 30, 3)], seconds=4, mjd=mjd, raj=raj, dej=dej)
    command("search", tmp_path / "a.fil", "-o", tmp_path / "out", *QUICK, f"--telescope={site}")
    (row,) = rows(tmp_path / "out")
    assert correction_s(row, mjd) == pytest.approx(expected_s, abs=5e-6)
    assert (float(row["gl_deg"]), float(row["gb_deg"])) == pytest.approx(galactic, abs=1e-4)
    opened = hodr.open_run(tmp_path / "out")[0]
    assert opened["mjd_bary"] == pytest.approx(float(row["mjd_bary"]), abs=2e-11, rel=0)
    assert opened["dm_galaxy"] == pytest.approx(float(row["dm_galaxy"]), abs=0.05)


@pytest.mark.parametrize(
    ("raj", "dej", "dm"),
    [(53158.7, 330852.5, 287.08), (174536, -200000, 515.45), (124000, 300000, 19.85), (24, -600000, 35.48)],
)
def test_the_galaxy_s_dm(command, tmp_path, raj, dej, dm):
    observe(tmp_path / "a.fil", [(1, 100, 30, 3)], raj=raj, dej=dej)
    shown = command("search", tmp_path / "a.fil", "-o", tmp_path / "out", *QUICK).stdout.split()[-1]
    (row,) = rows(tmp_path / "out")
    assert float(row["dm_galaxy"]) == pytest.approx(dm, rel=0.05)
    assert shown == "no" if dm > 100 else float(shown) == pytest.approx(100 - dm, abs=4)


def test_the_site_is_the_header_s_or_a_replay_s_and_else_nothing_is_guessed(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command("simulate", "-o", "a.fil", "--channels", 32, "--fch1", 1500, "--foff", -8, "--tsamp", 0.001, "--seconds", 2,
            "--ra", 30, "--dec", -30, "--pulse", "time=1,dm=100,width=0.004,snr=30")  # fmt: skip
    data = (tmp_path / "a.fil").read_bytes()
    (tmp_path / "a.dada").write_bytes(as_dada(data, TELESCOPE="PKS", RA="02:00:00", DEC="-30:00:00"))
    observe("nowhere.fil", [(1, 100, 30, 3)])
    named, unnamed = (hodr.search(name, dm_max=300) for name in ("a.dada", "a.fil"))
    assert np.isnan(unnamed["mjd_bary"][0])
    assert np.isfinite(unnamed["dm_galaxy"][0])
    assert hodr.replay(unnamed, telescope="parkes")["mjd_bary"] == pytest.approx(named["mjd_bary"], abs=1e-9, rel=0)
    command("search", "nowhere.fil", "-o", "out", *QUICK, "--telescope", "parkes")
    assert [rows("out")[0][name] for name in ("mjd_bary", "gl_deg", "gb_deg", "dm_galaxy")] == [""] * 4


@pytest.mark.parametrize("site", ["parks", "1,2,3", "-4554.2,2816.8,-3454.0"])
def test_an_unknown_site_is_refused_before_the_search(command, tmp_path, site):
    done = command("search", tmp_path / "absent.fil", "-o", tmp_path / "out", f"--telescope={site}", status=2)
    assert site in done.stderr
    assert "parkes" in done.stderr

from pathlib import Path

import bursts
import numpy as np
import pytest
from surveys import QUICK, observe, rows

HERE = {"raj": 53432, "dej": -3000}
CHIME = "tns_name,repeater_name,ra,dec,bonsai_dm,dm_fitb\n"
PSRCAT = """#CATALOGUE made up
PSRB     B0532-00                      abc+01
PSRJ     J0534-0030
RAJ      05:34:31.9               2    abc+01
DECJ     -00:30:10                4    abc+01
DM       100.4                    3    abc+01
@-----------------------------------------------------------------
PSRJ     J0534+0030
RAJ      05:34:32
DECJ     +00:30
DM       160
@-----------------------------------------------------------------
PSRJ     J0534-00
RAJ      05:34
DECJ     -01
@-----------------------------------------------------------------
PSRJ     J0534-0031
ELONG    83.04
ELAT     -23.78
DM       250
@-----------------------------------------------------------------
"""


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def run(command, tmp_path_factory):
    """Pulses at DM 100, 160, 100 and 250."""
    folder = tmp_path_factory.mktemp("run")
    pulses = [(1, 100, 20, 3), (2, 160, 20, 3), (3, 100, 20, 3), (4, 250, 20, 3)]
    observe(folder / "a.fil", pulses, seconds=5, **HERE)
    command("search", folder / "a.fil", "-o", folder / "out", *QUICK)
    return folder / "out"


def column(folder, name):
    return [row[name] for row in rows(folder)]


def test_candidates_are_named_by_position_and_dm_and_stay(command, run):
    Path("psrcat.db").write_text(PSRCAT)
    assert column(run, "known") == [""] * 4
    assert column(run, "repeater") == ["1", "", "1", ""]
    command("search", run.parent / "a.fil", "-o", "out", *QUICK, "--catalogue", "psrcat.db")
    assert column("out", "known") == ["B0532-00", "", "B0532-00", "J0534-0031"]
    assert column("out", "snr") == column(run, "snr")
    command("replay", "out", "-o", "wider", "--source-radius", "1.1")
    assert column("wider", "known")[1] == "J0534+0030"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("name,ra,dec,dm\nA,83.63,-0.5,100\n", "A"),
        ("Our sources\r\n\r\nDM;Name;RA (deg);Dec (deg)\r\n100,2;A;83,63;-0,5\r\n;;;\r\n", "A"),
        ("#;NAME;RAJ;DECJ;DM;\n;;(hms);(dms);(cm^-3 pc);\n1;B;05:34:32;-00:30;*;\n2;A;05:34:32;-00:30;100;\n", "A"),
        ("# name ra dec dm\nA 5h34m32s \u22120\u00b030' 100\n", "A"),
        ("name\tra\tdec\tdm\nA\t05 34 32\t-00 30 00\t100\n", "A"),
        ("name,ra,dec,dm,radius_deg\nA,85,-0.5,100,2\n", "A"),
        ("name,ra,dec,dm\nfar,85,-0.5,100\nother,83.63,-0.5,110\n", ""),
        ("name,ra,dec,dm\nB,83.9,-0.5,101.5\nA,83.63,-0.5,100\n", "A"),
        ("name,ra,dec,dm\nA,5h34m32s,-0\u00b030'00\",100\n", "A"),
        (CHIME + "A,-9999,83.63,-0.5,130,100.1\nB,-9999,83.63,-0.5,-9999,-9999\n", "A"),
        (CHIME + "A,R,83.63,-0.5,100.2,-9999.0\n", "R"),
        ('name,ra,dec,dm\n"=1+2, ""A""",83.63,-0.5,100\n', '\'=1+2, "A"'),
    ],
)
def test_tables_are_read_as_people_write_them(command, run, text, name):
    Path("known.csv").write_text(text, encoding="utf-8")
    command("replay", run, "-o", "out", "--catalogue", "known.csv")
    assert column("out", "known") == [name, "", name, ""]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,ra,dec\nA,1,2\n", "name, ra, dec and dm"),
        ("name,ra,dec,dm\nA,400,2,3\n", "known.csv:2: ra is '400'"),
        ("name,raj,decj,dm\nA,5.57,2,3\n", "ra_deg"),
        ("name,ra,dec,dm\nA,1,2,lots\n", "dm is 'lots'"),
        ("name,ra,dec,dm\nA,1,2,3,4\n", "5 fields"),
        ("name,ra,dec,dm\nA,1,2,?\n", "dm is '?'"),
        ('name,ra,dec,dm\n"A\nB",1,2,3\n', "not closed"),
        ("PSRJ A\nDM 3\nPSRJ B\n", "known.csv:3"),
    ],
)
def test_a_bad_catalogue_is_refused_before_the_search(command, run, text, message):
    Path("known.csv").write_text(text)
    assert message in command("search", run.parent / "a.fil", "-o", "out", "--catalogue", "known.csv", status=1).stderr
    assert not Path("out").exists()


def test_repeaters_are_linked_across_observations_of_one_place(command):
    pulse = [(1, 200, 20, 3)]
    observe("data/a.fil", pulse, raj=235959, dej=100000)
    observe("data/b.fil", pulse, raj=10, dej=100500, mjd=60001.0, seed=1)
    observe("data/c-elsewhere.fil", pulse, raj=235959, dej=120000, mjd=60002.0)
    observe("data/d-the-same-burst.fil", pulse, raj=235959, dej=121000, mjd=60002.0, seed=1)
    observe("data/e-another-dm.fil", [(1, 230, 20, 3)], raj=235959, dej=100000, mjd=60003.0)
    observe("data/f-nowhere.fil", pulse, mjd=60004.0)
    observe("data/g-nowhere.fil", pulse, raj=0, dej=0, mjd=60005.0)
    observe("data/h-named.fil", pulse, source="R3", mjd=60006.0)
    observe("data/i-named.fil", pulse, source="R3", mjd=60007.0)
    Path("known.csv").write_text("name,ra,dec,dm\nA,0,10,230\n")
    done = command("search", "data", "-o", "out", *QUICK, "--catalogue", "known.csv")
    assert column("out", "repeater") == ["1", "1", "", "", "", "", "", "2", "2"]
    assert column("out", "known") == ["", "", "", "", "A", "", "", "", ""]
    assert "f-nowhere.fil gives no position" in done.stderr


def test_a_crowd_makes_no_repeaters_by_chance_and_hides_no_real_one(command):
    dms = [*np.random.default_rng(2).uniform(20, 280, 200), *[150] * 25]
    observe("a.fil", [(1 + 1.5 * i, dm, 20, 3) for i, dm in enumerate(dms)], seconds=340)
    command("search", "a.fil", "-o", "crowd", *QUICK, "--duration", "300.5")
    assert column("crowd", "repeater") == [""] * 200
    command("search", "a.fil", "-o", "all", *QUICK)
    assert column("all", "repeater")[200:] == ["1"] * 25
    assert all(abs(float(row["dm"]) - 150) < 15 for row in rows("all") if row["repeater"])


def test_a_bright_pulsar_hides_no_pair_of_bursts_beside_it(command):
    observe("a.fil", [(1 + i, dm, 20, 3) for i, dm in enumerate([100] * 30 + [125] * 2)], seconds=34)
    command("search", "a.fil", "-o", "out", *QUICK)
    assert column("out", "repeater") == ["1"] * 30 + ["2"] * 2


def test_a_pulsar_with_poorly_measured_dms_is_one_repeater(command, recording):
    command("search", recording("sigpyproc3/tutorial.fil"), "-o", "out", "--device", "cpu", "--dm-max", "300")
    assert len(rows("out")) > 30
    assert set(column("out", "repeater")) == {"1"}


def test_drift_raises_the_dm_but_neither_hides_the_name_nor_splits_the_repeater(command):
    rng, band = np.random.default_rng(3), bursts.Band(64, step=6.0, tsamp=512e-6)
    drawn = [bursts.draw(rng, 0.5 * (i + 1), band, dm=219.46, snr=10 * 4 ** rng.uniform()) for i in range(50)]
    for component in (c for burst in drawn for c in burst.components):
        component["slope"] = -rng.uniform(0, 1.5) * component["fwhm_s"] / component["band_mhz"]
    bursts.observe("a.fil", drawn, band, 26)
    Path("known.csv").write_text("name,ra,dec,dm\nR,82.99,33.15,219.46\nabove,82.99,33.15,290\n")
    done = command("search", "a.fil", "-o", "out", "--dm-max", 400, "--width-max", 0.05, "--catalogue", "known.csv")
    assert max(map(float, column("out", "dm"))) > 232
    assert column("out", "known").count("R") >= 0.98 * len(rows("out")) >= 45
    command("replay", "out", "-o", "unnamed", "--source-radius", 0.001)
    assert set(column("unnamed", "known")) == {""}
    assert set(column("unnamed", "repeater")) - {""} == {"1"}
    assert column("unnamed", "repeater").count("1") >= 0.98 * len(rows("out"))
    heading, brightest = (line.split() for line in done.stdout.splitlines()[1:3])
    assert heading[-3:] == ["over", "Galaxy", "known"]
    assert brightest[-1] == "R"
    assert brightest[-2] == "no"  # the Galaxy gives 287 there

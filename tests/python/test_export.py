"""`hodr export`: the tables, VOEvents and cuts, the selection, and what happens to files."""

import os
import resource
import shutil
from datetime import datetime, timedelta

import numpy as np
import pytest
from exports import GLANCE, K, noise, only, read_fil, readers, table, write_fil
from lxml import etree

TSAMP = 1e-3
PULSES = ((0.5, 100, 0.001, 30), (1.5, 250, 0.008, 20), (2.5, 40, 0.004, 14))
SEARCH = ("--dm-max", 400, "--width-max", 0.03, "--bands", 1, "--threshold", 8, "--device", "cpu")
ODD_NAME = "=a,\"b\" <c>&'d'\t\udcff"
ODD_SOURCE = '=<b a="1">&amp;,</b>'


@pytest.fixture(scope="module")
def run(command, tmp_path_factory):
    """A run with three pulses and one undispersed impulse, from a file with awkward names."""
    folder = tmp_path_factory.mktemp("export")
    pulses = [f"--pulse=time={t},dm={dm},width={w},snr={snr}" for t, dm, w, snr in (*PULSES, (3.5, 0, 0.002, 20))]
    set_up = ("--channels", 64, "--fch1", 1500, "--foff=-4", "--tsamp", TSAMP, "--seconds", 4)
    command("simulate", "-o", folder / "made.fil", *set_up, *pulses)
    # The Crab pulsar's position.
    position = {"src_raj": 53431.973, "src_dej": 220052.06, "source_name": ODD_SOURCE, "telescope_id": 4}
    write_fil(folder / "obs.fil", read_fil(folder / "made.fil")[1], foff=-4.0, ibeam=3, **position)
    command("search", folder / "obs.fil", "-o", folder / "run", *SEARCH, "--no-clean")
    assert len(table(folder / "run/candidates.csv")) == len(PULSES)
    return folder / "run"


@pytest.fixture
def export(command, tmp_path):
    """Exports to a new folder, and returns it."""

    def call(run, to, *words):
        out = tmp_path / f"out{len(list(tmp_path.iterdir()))}"
        command("export", run, "--to", to, "-o", out, *words, errors="replace")
        return out

    return call


@pytest.fixture
def glance(command, tmp_path):
    """Makes a run of some files."""

    def call(*words):
        command("search", *words, "-o", tmp_path / "run", *GLANCE, errors="replace")
        return tmp_path / "run"

    return call


def rows(path, separator=None):
    return [line.split(separator) for line in path.read_text().splitlines() if not line.startswith("#")]


def params(path):
    return {param.get("name"): param.get("value") for param in etree.parse(path).iter("Param")}


def test_heimdall_rows_say_what_the_table_says(run, export):
    path = only(export(run, "heimdall"))
    assert path.name == "2023-02-25-12:00:00_03.cand"
    for fields, found in zip(rows(path, "\t"), table(run / "candidates.csv"), strict=True):
        snr, sample, time, log_width, _, dm, members, begin, end = map(float, fields[:9])
        assert fields[9:] == [""]
        assert (snr, dm, members) == pytest.approx([float(found[key]) for key in ("snr", "dm", "members")], abs=1e-3)
        assert time == pytest.approx(sample * TSAMP)
        assert end - begin == 2**log_width
        assert abs((begin + end) / 2 - float(found["time_s"]) / TSAMP) <= 0.5
        assert abs(log_width - np.log2(float(found["width_s"]) / TSAMP)) <= 0.5


def test_heimdall_dm_trials_are_heimdalls_own(command, export, tmp_path):
    data = write_fil(tmp_path / "htru.fil", noise((1024, 1024)), fch1=1581.804688, foff=-0.390625, tsamp=64e-6)
    command("search", data, "-o", tmp_path / "run", "--dm-max", 1000, *GLANCE[2:6], "--device", "cpu")
    for dm, trial in ((0, 0), (0.18, 1), (0.54, 3), (1001.48, 1196)):
        assert rows(only(export(tmp_path / "run", "heimdall", "--at", f"0.01,{dm},1e-4")))[0][4] == str(trial)


def test_heimdall_has_a_file_for_each_block(command, export, tmp_path):
    data = write_fil(tmp_path / "long.fil", noise((600_000, 1)), tsamp=1e-4)
    command("search", data, "-o", tmp_path / "run", "--width-max", 2e-4, "--device", "cpu")
    files = sorted(export(tmp_path / "run", "heimdall", "--at", "30,0,1e-4").iterdir())
    assert [(file.name[11:], len(rows(file))) for file in files] == [
        ("12:00:00_01.cand", 0),
        ("12:00:26_01.cand", 1),
        ("12:00:52_01.cand", 0),
    ]


def test_presto_has_events_and_information_for_each_dm(run, export):
    out = export(run, "presto")
    for found in table(run / "candidates.csv"):
        base = f"obs_DM{float(found['dm']):.2f}"
        width = round(float(found["width_s"]) / TSAMP)
        numbers = (float(found["dm"]), float(found["snr"]), float(found["time_s"]), int(found["sample"]), width)
        assert [float(field) for field in rows(out / f"{base}.singlepulse")[0]] == pytest.approx(numbers, abs=0.006)
        lines = (out / f"{base}.inf").read_text().splitlines()[:20]
        assert {line[40:43] for line in lines} == {"=  "}
        values = [line[43:] for line in lines]
        assert values[:6] == [base, "Parkes", "Unknown", ODD_SOURCE, "05:34:31.9730", "22:00:52.0600"]
        assert values[7] == "60000.500000000000000"
        assert values[15:19] == ["1248", "256", "64", "4"]


def test_one_presto_file_has_its_information_beside_it(command, run, tmp_path):
    command("export", run, "--to", "presto", "-o", tmp_path / "all.singlepulse")
    assert len(rows(tmp_path / "all.singlepulse")) == len(PULSES)
    values = [line[43:] for line in (tmp_path / "all.inf").read_text().splitlines()]
    brightest = max(table(run / "candidates.csv"), key=lambda row: float(row["snr"]))
    assert (values[0], values[14]) == ("all", f"{float(brightest['dm']):.2f}")


@pytest.mark.parametrize("ivorn", ["uk/x", "-uk/x", "org//x", "org/x/", "org/../x", "org/./x", "org"])
def test_an_ivorn_that_brokers_reject_is_refused(command, run, tmp_path, ivorn):
    words = ["export", run, "--to", "voevent", "-o", tmp_path, f"--voevent=ivorn=ivo://{ivorn}"]
    assert "cannot name a stream" in command(*words, status=2).stderr


def test_transientx_rows_have_eleven_fields(run, export):
    path = only(export(run, "transientx"))
    assert path.name == "obs_60000.5000000000_cfbf00003.cands"
    for fields, found in zip(rows(path, "\t"), table(run / "candidates.csv"), strict=True):
        assert fields[:3] == ["cfbf00003", found["id"], found["mjd"] + "00"]
        assert float(fields[4]) == pytest.approx(1e3 * float(found["width_s"]), abs=0.006)
        assert fields[10:] == [str(run.parent / "obs.fil")]


@pytest.mark.parametrize(
    ("to", "name"), [("heimdall", "a.cand"), ("presto", "a.singlepulse"), ("transientx", "a.cands")]
)
def test_one_file_can_be_replayed(command, run, tmp_path, to, name):
    command("export", run, "--to", to, "-o", tmp_path / name)
    command("replay", tmp_path / name, "-o", tmp_path / "again")
    again, found = table(tmp_path / "again/candidates.csv"), table(run / "candidates.csv")
    assert [float(row["dm"]) for row in again] == pytest.approx([float(row["dm"]) for row in found], abs=0.006)
    assert "needs the data" in command("export", tmp_path / "again", "--to=fil", "-o", tmp_path / "x", status=1).stderr


def test_voevent_says_what_is_known_and_no_more(run, export):
    found = table(run / "candidates.csv")[0]
    path = only(export(run, "voevent", "--top", 1))
    root, given = etree.parse(path).getroot(), params(path)
    assert root.get("role") == "test"
    assert not {"tsys", "gain", "flux", "backend", "npol", "beam_semi-major_axis"} & set(given)
    assert root.find(".//Author") is None
    assert root.find(".//ObservatoryLocation").get("id") is None
    assert root.findtext(".//Error2Radius") == "NaN"
    assert given["source_name"] == ODD_SOURCE
    assert [float(given[key]) for key in ("gl", "gb")] == pytest.approx([184.5575, -5.7843], abs=2e-4)
    assert float(given["dm"]) == pytest.approx(float(found["dm"]))
    arrival = datetime.fromisoformat(root.findtext(".//ISOTime") + "Z") - timedelta(seconds=float(found["time_s"]))
    assert abs(arrival - datetime.fromisoformat("2023-02-25T12:00Z")) <= timedelta(microseconds=1)


def test_two_zeros_are_no_position(command, run, export, tmp_path):
    data = write_fil(tmp_path / "zeros.fil", read_fil(run.parent / "obs.fil")[1], foff=-4.0, src_raj=0.0, src_dej=0.0)
    command("search", data, "-o", tmp_path / "run", *SEARCH)
    path = only(export(tmp_path / "run", "voevent", "--top", 1))
    assert etree.parse(path).find(".//Position2D") is None
    assert "gl" not in params(path)
    command("replay", tmp_path / "run", "-o", tmp_path / "again", "--trigger", tmp_path / "t.jsonl")
    assert '"ra_deg":null,"dec_deg":null' in (tmp_path / "t.jsonl").read_text()


def test_voevents_validate_against_the_schema(run, export, glance, tmp_path):
    schema = etree.XMLSchema(file=str(only(readers(), "lib/*/site-packages/comet/schema/VOEvent-v2.0.xsd")))
    items = "role=observation ivorn=ivo://example.org/dish contact_name=<&> contact_email=a@example.org backend=b"
    items += " beam_major=6 beam_minor=5 beam_angle=0 npol=2 bits=8 gain=0.5 tsys=25 importance=0.9"
    full = sorted(export(run, "voevent", "--rejected", *(f"--voevent={item}" for item in items.split())).iterdir())
    bare = export(glance(write_fil(tmp_path / "bare.fil", noise((400, 16)))), "voevent", "--at", "0.1,10,0.001")
    for path in (*full, *export(run, "voevent").iterdir(), only(bare)):
        schema.assertValid(etree.parse(path))
    ivorns = {etree.parse(path).getroot().get("ivorn") for path in full}
    assert len(ivorns) == len(full) > len(PULSES)
    assert all(ivorn.startswith("ivo://example.org/dish#FRB2302251200/") for ivorn in ivorns)
    found = table(run / "candidates.csv")[0]
    flux = float(found["snr_boxcar"]) * 50 / np.sqrt(2 * 256e6 * float(found["width_s"]))
    assert float(params(full[0])["flux"]) == pytest.approx(flux, rel=0.01)


def test_names_stay_plain_text(export, glance, tmp_path):
    data = write_fil(tmp_path / f"{ODD_NAME}.fil", noise((400, 16)), source_name=ODD_SOURCE)
    run, at = glance(data), ("--at", "0.1,10,0.001")
    given = params(os.fsencode(only(export(run, "voevent", *at))))
    assert given["file"] == str(data).replace("\t", "\ufffd").replace("\udcff", "\ufffd")
    line = only(export(run, "your", *at)).read_bytes().splitlines()[1]
    assert line.startswith(b'"' + os.fsencode(data).replace(b'"', b'""') + b'",')
    fields = only(export(run, "transientx", *at)).read_bytes().split(b"\t")
    assert len(fields) == 11
    assert not any(field.startswith(b"=") for field in fields)
    assert only(export(run, "fetch", *at)).stat().st_size > 0


@pytest.mark.parametrize(
    ("kind", "mean", "products", "fields", "bits", "raised"),
    [
        (np.uint8, 100, 1, {}, 8, 0),
        (np.uint8, 200, 2, {}, 16, 0),
        (np.uint8, 100, 1, {"fch1": 1426.0, "foff": 2.0}, 8, 0),
        (np.int8, 0, 1, {"signed": -1}, 8, 128),
        (np.uint16, 50000, 2, {}, 32, 0),
        (np.float32, 0, 1, {}, 32, 0),
    ],
)
def test_a_cut_holds_the_raw_sweep(export, glance, tmp_path, kind, mean, products, fields, bits, raised):
    data = noise((2000, products, 38), kind, mean)
    run = glance(write_fil(tmp_path / "raw.fil", data, **fields))
    header, cut = read_fil(only(export(run, "fil", "--at", "0.9,800,0.002", "--margin", 0.1)))
    assert (header["fch1"], header["foff"], header["nbits"], header["nifs"]) == (1500, -2, bits, 1)
    first = (header["tstart"] - 60000.5) * 86400 / TSAMP
    assert abs(first - round(first)) < 1e-3
    assert 784 <= round(first) <= 792
    assert round(first) + len(cut) == pytest.approx(1008 + 800 * K * (1426**-2 - 1500**-2) / TSAMP, abs=1)
    total = data.sum(axis=1, dtype=np.float64)[:, :: -1 if "foff" in fields else 1] + raised
    assert np.array_equal(cut, total[round(first) :][: len(cut)])


def test_cuts_of_real_files(export, glance, recording, tmp_path):
    def cut(name, time):
        shutil.rmtree(tmp_path / "run", ignore_errors=True)
        return read_fil(only(export(glance(recording(name)), "fil", "--at", f"{time},100,0.001")))

    assert list(cut("sigpyproc3/parkes_2bit.fil", 0)[1][0, :4]) == [1, 2, 2, 0]
    assert list(cut("sigpyproc3/parkes_4bit.sf", 0)[1][0, :3]) == pytest.approx([381616, 586630, 684803], abs=1)
    (header, values), (fits_header, fits_values) = cut("your/28.fil", 2), cut("your/28.fits", 2)
    assert np.array_equal(values, fits_values)
    assert fits_header["tstart"] == pytest.approx(header["tstart"], abs=1e-9)


def test_selection(run, export):
    def ids(*words):
        return [fields[1] for fields in rows(only(export(run, "transientx", *words)))]

    first, second, third = (row["id"] for row in table(run / "candidates.csv"))
    rejected = [row["id"] for row in table(run / "rejected.csv")]
    assert ids("--top", 2) == ids("--min-dm", 70) == [first, second]
    assert ids("--min-snr", 24) == ids("--max-dm", 150, "--top", 1) == [first]
    assert ids("--id", f"{third},{rejected[-1]}") == [third, rejected[-1]]
    assert sorted(ids("--rejected")) == sorted([first, second, third, *rejected])
    assert ids("--min-snr", 1000) == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--to sigproc", "Use one of: heimdall"),
        ("--to fil --id 999", "No candidate has the id 999"),
        ("--to fil --id 1-3", "is not an id"),
        ("--to heimdall --cuts", "--cuts does nothing"),
        ("--to fil --top 0", "selects nothing"),
        ("--to fil --margin=-1", "Give 0 or more"),
        ("--to fil --at 1,2", "is not an event"),
        ("--to fil --at 1,2,3 --top 1", "Leave out --top"),
        ("--to voevent --voevent role=observation", "must say whose it is"),
        ("--to voevent --voevent ivorn=example.org", "cannot name a stream"),
        ("--to voevent --voevent importance=2", "from 0 to 1"),
        ("--to voevent --voevent colour=red", "contact_name"),
    ],
)
def test_bad_usage_writes_nothing(command, run, tmp_path, words, message):
    assert message in command("export", run, "-o", tmp_path / "out", *words.split(), status=2).stderr
    assert not list(tmp_path.iterdir())


def test_an_event_outside_the_data_is_refused(command, run, tmp_path):
    assert "lies after" in command("export", run, "--to=fil", "-o", tmp_path / "x", "--at=9,1,1e-3", status=1).stderr


def test_earlier_files_stay(command, run, tmp_path):
    words = ("export", run, "--to", "fil", "-o")
    assert "names one file" in command(*words, tmp_path / "one.fil", status=2).stderr
    earlier = tmp_path / "obs_2.fil"
    earlier.write_text("mine")
    assert "--overwrite" in command(*words, tmp_path, status=1).stderr

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    for to in ("fil", "fetch"):
        command("export", run, "--to", to, "-o", tmp_path, "--overwrite", status=1, preexec_fn=fill_disk)
    assert only(tmp_path).read_text() == "mine"
    command(*words, tmp_path, "--overwrite")
    assert len(list(tmp_path.iterdir())) == len(PULSES)
    assert "holds the data" in command(*words, run.parent / "obs.fil", "--top=1", "--overwrite", status=1).stderr


def test_many_observations_and_moved_data(command, export, glance, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    files = [write_fil(tmp_path / name, noise((400, 16))) for name in ("a.fil", "b.fil")]
    run, at = glance(*files), ("--at", "0.1,10,0.001")
    assert sorted(path.parent.name for path in export(run, "heimdall").glob("*/*.cand")) == ["a", "b"]
    assert len(list(export(run, "fetch", *at).iterdir())) == 2  # they would have the same name

    moved = [shutil.copy(path, tmp_path / "elsewhere") for path in files]
    write_fil(files[0], noise((400, 16), seed=2))
    os.utime(files[0], (1, 1))
    done = command("export", run, "--to", "your", "-o", tmp_path / "some.csv", *at, status=1)
    assert "a.fil has changed" in done.stderr
    assert [row["file"] for row in table(tmp_path / "some.csv")] == [str(files[1])]
    assert [row["file"] for row in table(only(export(run, "your", *at, "--data", tmp_path / "elsewhere")))] == moved


def test_your_table_names_the_users_mask_from_the_highest_channel(export, glance, tmp_path):
    run = glance(write_fil(tmp_path / "up.fil", noise((400, 16)), foff=2.0), "--zap", "0,3")
    (row,) = table(export(run, "your", "--at", "0.1,10,0.001") / "your.csv")
    assert list(np.loadtxt(row["chan_mask_path"])) == [12, 15]
    assert read_fil(row["file"])[0]["foff"] == -2
    assert table(export(run, "your", "--at", "0.1,10,0.001", "--no-mask") / "your.csv")[0]["chan_mask_path"] == ""

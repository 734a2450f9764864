import _thread
import ast
import gc
import logging
import sqlite3
import struct
import threading
from contextlib import closing
from pathlib import Path

import hodr
import numpy as np
import pandas as pd
import pytest
from surveys import observe, rows

ROOT = Path(__file__).parents[2]
FREQ_MHZ = 1500 - 2.0 * np.arange(64)
AXES = {"tsamp": 1e-3, "fch1": 1500, "foff": -2}
QUICK = {"dm_max": 500, "width_max": 0.05, "device": "cpu"}
PULSES = [(1.5, 200), (4.0, 350)]


@pytest.fixture(scope="module")
def spectra():
    power = np.random.default_rng(3).normal(size=(6000, 64))
    time_s = (np.arange(6000)[:, None] + 0.5) * 1e-3
    for start, dm in PULSES:
        power += 2 * np.exp(-0.5 * ((time_s - start - 4148.808 * dm * (FREQ_MHZ**-2 - 1500.0**-2)) / 0.002) ** 2)
    return np.round(64 + 8 * power).astype(np.uint8)


def write_filterbank(path, spectra):
    def word(text):
        return struct.pack("<i", len(text)) + text.encode()

    header = b"".join(
        word(key) + struct.pack("<i", value) for key, value in [("nchans", 64), ("nbits", 8), ("nifs", 1)]
    )
    header += b"".join(word(key) + struct.pack("<d", value) for key, value in (AXES | {"tstart": 60000.5}).items())
    path.write_bytes(word("HEADER_START") + header + word("HEADER_END") + spectra.tobytes())
    return path


def check_pulses(run):
    assert np.allclose(run["time_s"], [start for start, _ in PULSES], atol=0.003)
    assert np.allclose(run["dm"], [dm for _, dm in PULSES], atol=10)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", ">i2", "i8", "f2", "f4", "f8"])
def test_an_array_of_any_type_and_layout_is_searched(spectra, dtype):
    shifted = spectra.astype(int) - (0 if dtype.startswith("u") else 64)
    check_pulses(hodr.search(shifted.astype(dtype)[:, ::-1], tsamp=1e-3, freq_mhz=FREQ_MHZ[::-1], **QUICK))


def test_a_file_gives_what_its_array_gives_and_pandas_takes_the_run(spectra, tmp_path):
    file = write_filterbank(tmp_path / "a ?#%.fil", spectra)
    folder = tmp_path / "out ?#%"
    hodr.search(file, folder, zap=["3-5", 9], clean=False, **QUICK)
    run = hodr.open_run(folder)
    check_pulses(run)
    array = hodr.search(spectra, **AXES, start_mjd=60000.5, zap="3-5,9", clean=False, **QUICK)
    assert pd.DataFrame(array).drop(columns="file").equals(pd.DataFrame(run).drop(columns="file"))

    written = pd.read_csv(folder / "candidates.csv").merge(pd.read_csv(folder / "families.csv"))
    written = written.assign(known=written["known"].astype(object).fillna(""), repeater=written["repeater"].fillna(0))
    written = written.assign(
        label=written["label"].astype(object).fillna(""), false_is_limit=written["false_is_limit"] == 1
    )
    for table in (pd.DataFrame(run), pd.DataFrame(run.candidates)):
        pd.testing.assert_frame_equal(table[written.columns], written, check_dtype=False, rtol=1e-3, atol=1e-3)
        assert np.allclose(table["mjd"], written["mjd"], rtol=0, atol=1e-10)
        assert table["sample"].tolist() == written["sample"].tolist()
    assert run[-1]["file"] == str(file) and run[:1] == [run[0]]
    assert run.summary["settings"]["clean"] is False
    assert run.summary["version"] == hodr.__version__
    assert run.masks().tolist() == [(0, 6000, 3, 6), (0, 6000, 9, 10)]


def test_hits_and_cutouts_show_the_pulses(spectra):
    run = hodr.search(spectra, **AXES, start=0.8, **QUICK)
    hits = run.hits()
    assert len(hits) == run.summary["hits"]
    roots = np.unique(hodr.label(hits, device="cpu"))
    assert len(roots) == run.summary["groups"]
    assert abs(hits["time_s"][hits["snr"].argmax()] - run["time_s"]).min() < 0.01
    for row in run:
        cutout = run.cutout(row["id"])
        peak_s = cutout.first_s + (cutout.values.sum(axis=0).argmax() + 0.5) * cutout.bin_s
        assert peak_s == pytest.approx(row["time_s"], abs=0.003)
        assert cutout.values[:, :40].std() == pytest.approx(1, abs=0.15)


def test_several_files_open_as_one_table_and_replay(spectra, tmp_path):
    files = [write_filterbank(tmp_path / name, spectra) for name in ("b.fil", "a.fil")]
    run = hodr.search(files, **QUICK)
    assert run["file"].tolist() == [str(file) for file in files for _ in PULSES]
    assert run["observation"].tolist() == [0, 0, 1, 1]
    assert list(hodr.replay(run)) == list(run)
    assert len(hodr.replay(run, dm_max=300, group="dbscan")) == 2
    assert list(pd.DataFrame(hodr.replay(run, threshold=1000).candidates)) == list(pd.DataFrame(run))
    folder = run.path
    del run
    gc.collect()
    assert not folder.exists()


def test_the_library_logs_through_python(spectra, caplog):
    run = hodr.search(spectra, **AXES, **QUICK)
    with caplog.at_level(logging.WARNING, "hodr"):
        hodr.replay(run, group_time=0.1)
    assert "the data were not in a file" in caplog.text


def test_errors_become_exceptions(spectra, tmp_path):
    with pytest.raises(hodr.ConfigError, match="Did you mean dm_max"):
        hodr.search(spectra, **AXES, dmmax=5)
    with pytest.raises(ValueError, match="threshold = -1"):
        hodr.search(spectra, **AXES, threshold=-1)
    with pytest.raises(hodr.ConfigError, match="tsamp"):
        hodr.search(spectra)
    with pytest.raises(hodr.InputError, match="time, channel"):
        hodr.search(spectra.T, tsamp=1e-3, freq_mhz=FREQ_MHZ)
    with pytest.raises(hodr.InputError, match="missing"):
        hodr.search(tmp_path / "missing\udcff.fil")
    with pytest.raises(hodr.InputError, match=r"no run\.sqlite"):
        hodr.open_run(tmp_path)
    hodr.search(spectra, tmp_path, **AXES, **QUICK)
    with pytest.raises(hodr.OutputError, match="overwrite"):
        hodr.search(spectra, tmp_path, **AXES, **QUICK)
    with closing(sqlite3.connect(tmp_path / "run.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(hodr.InputError, match="newer hodr"):
        hodr.open_run(tmp_path)


def test_ctrl_c_stops_a_search(spectra, tmp_path):
    hour = np.tile(spectra, (600, 1))
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        hodr.search(hour, tmp_path, **AXES, dm_max=20000, threads=1, device="cpu")
    assert not (tmp_path / "summary.json").exists()


def test_the_manual_has_every_table_and_column_of_the_store(spectra):
    manual = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("store", "outputs", "score"))
    run = hodr.search(spectra, **AXES, **QUICK)
    with closing(sqlite3.connect(run.path / "run.sqlite")) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("delete",)
        rows = database.execute("SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c").fetchall()
    assert len(rows) > 50
    assert [name for row in rows for name in row if f"`{name}`" not in manual] == []


def test_the_stub_declares_all_of_the_extension():
    package = Path(hodr.__file__).parent
    stub = ast.parse((package / "_core.pyi").read_text())
    declared = {node.name for node in stub.body if isinstance(node, ast.FunctionDef)}
    assert declared == {name for name, value in vars(hodr._core).items() if callable(value) and name[0] != "_"}
    assert (package / "py.typed").exists()
    assert hodr.default_settings()["dm_max"] == 3000


def test_a_run_names_its_sources_as_its_table_does(tmp_path):
    observe(tmp_path / "data/a.fil", [(1, 200, 20, 3)], raj=0, dej=100000)
    observe(
        tmp_path / "data/b.fil",
        [(1, 100, 20, 3), (2, 200, 20, 3), (3, 100, 20, 3), (4, 400, 20, 3)],
        5,
        raj=0,
        dej=100000,
    )
    (tmp_path / "known.csv").write_text("name,ra,dec,dm\nA,0,10,100\n")
    run = hodr.search(tmp_path / "data", tmp_path / "out", catalogue=[tmp_path / "known.csv"], bands=1, **QUICK)
    assert list(run["known"]) == ["", "A", "", "A", ""]
    assert list(run["repeater"]) == [int(row["repeater"] or 0) for row in rows(run.path)] == [1, 2, 1, 2, 0]
    assert list(hodr.open_run(run.path / "b")["repeater"]) == [1, 0, 1, 0]

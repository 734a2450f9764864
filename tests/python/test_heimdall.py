"""`hodr heimdall`: Heimdall's flags, files and messages."""

import os
import struct
import subprocess

import pytest
from receivers import PATIENCE, dead_port, lines, read_all, server
from streams import SET_UP, as_dada, header_size
from test_ingest_ring import feed, ring  # noqa: F401

PULSES = [(1.5, 100), (4.2, 300), (4.9, 1200)]
QUICK = ["-dm", 0, 400, "-boxcar_max", 32, "-detect_thresh", 9, "--device", "cpu", "-ncpus", 1]
IDLE = {
    "-yield_cpu": [],
    "-dm_nbits": [8],
    "-no_scrunching": [],
    "-scrunch_tol": [1.2],
    "-min_tscrunch_width": [64],
    "-baseline_length": [3],
    "-rfi_tol": [4],
    "-boxcar_renorm": [],
    "-max_giant_rate": [1e6],
    "-rfi_min_beams": [8],
    "-beam_count": [13],
    "-cand_rfi_dm_cut": [1.5],
    "-rfi_no_broad": [],
}


@pytest.fixture(scope="module")
def data(command, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "sky.fil"
    pulses = [f"--pulse=time={time},dm={dm},width=0.004,snr=25" for time, dm in PULSES]
    command("simulate", "-o", path, *SET_UP, "--seconds", 7, *pulses)
    return path


def cands(folder):
    """Each file's rows, as numbers."""
    files = {path.name: path.read_text() for path in sorted(folder.glob("*.cand"))}
    assert all(line.endswith("\t") and line.count("\t") == 9 for text in files.values() for line in text.splitlines())
    return {name: [[float(f) for f in line.split()] for line in text.splitlines()] for name, text in files.items()}


def times(folder):
    return [row[2] for rows in cands(folder).values() for row in rows]


def test_a_link_named_heimdall_has_its_defaults_and_writes_here(program, data, tmp_path):
    (tmp_path / "heimdall").symlink_to(program)
    words = [tmp_path / "heimdall", "-f", data, "-v", "-gpu_id", "0"]
    done = subprocess.run(
        words, cwd=tmp_path, capture_output=True, text=True, check=True, env={**os.environ, "TZ": "JST-9"}
    )
    assert {"dm_max = 1000", "threshold = 6", "width_max = 4.096"} <= set(done.stderr.splitlines())
    assert sorted(os.listdir(tmp_path)) == ["2023-02-25-00:00:00_01.cand", "heimdall"]
    (rows,) = cands(tmp_path).values()
    assert max(row[5] for row in rows) <= 1000
    bright = [row for row in rows if row[0] > 18 and row[5] < 1000]
    assert [row[1] for row in bright] == pytest.approx([1500, 4200], abs=3)
    assert [row[5] for row in bright] == pytest.approx([100, 300], abs=5)
    assert all(row[2] == pytest.approx(row[1] / 1000) and row[8] - row[7] == 2 ** row[3] for row in bright)


def test_each_gulp_has_a_file_and_short_ones_share(command, data, tmp_path):
    command("heimdall", "-f", data, *QUICK, "-nsamps_gulp", 2000, "-beam", 7, "-output_dir", tmp_path / "long")
    found = {name: len(rows) for name, rows in cands(tmp_path / "long").items()}
    assert found == {f"2023-02-25-00:00:0{s}_07.cand": count for s, count in [(0, 1), (2, 0), (4, 1), (6, 0)]}
    command("heimdall", "-f", data, *QUICK, "-nsamps_gulp", 128, "-output_dir", tmp_path / "short")
    assert len(cands(tmp_path / "short")) == 7
    assert times(tmp_path / "short") == times(tmp_path / "long")


def test_gulps_before_the_start_have_no_file(command, data, tmp_path):
    command("heimdall", "-f", data, *QUICK, "-nsamps_gulp", 2000, "--start", 3, "-output_dir", tmp_path)
    assert {name[17:19]: len(rows) for name, rows in cands(tmp_path).items()} == {"02": 0, "04": 1, "06": 0}


def test_idle_and_unknown_flags_say_so_once_and_change_nothing(command, data, tmp_path):
    command("heimdall", "-f", data, *QUICK, "-output_dir", tmp_path / "plain")
    flags = [word for flag, values in IDLE.items() for word in (flag, *values)]
    usual = ["-cand_sep_time", 3, "-cand_sep_filter", 3, "-cand_sep_dm_trial", 200, "-dm_tol", 1.25, "-G"]
    log = command(
        "heimdall", "-f", data, *QUICK, *flags, *flags, *usual, "-nsnap", "-output_dir", tmp_path / "idle"
    ).stderr
    assert [log.count(f"{flag} has no effect") for flag in IDLE] == [1] * len(IDLE)
    assert "'-nsnap' is not one of Heimdall's flags" in log
    assert cands(tmp_path / "idle") == cands(tmp_path / "plain")


def test_flags_become_settings(command, data, tmp_path):
    flags = ["-zap_chans", 0, 3, "-zap_chans", 30, 99, "-zap_chans", 40, 50, "-rfi_no_narrow", "-rfi_no_broad"]
    flags += ["-dm", 200, 350, "-cand_sep_time", 6, "-dm_tol", 1.01, "--bands", 1]
    log = command("heimdall", "-f", data, *QUICK, *flags, "-v", "-output_dir", tmp_path).stderr.splitlines()
    assert {"zap = 0-3,30-31", "clean = false", "dm_min = 200", "group_time = 3", "bands = 1"} <= set(log)
    ((row,),) = [[row for row in rows if row[0] > 15] for rows in cands(tmp_path).values()]
    assert row[5] == pytest.approx(300, abs=5)
    assert row[4] > 30


def test_fswap_reads_channels_that_lie_in_the_other_order(command, data, tmp_path):
    raw = data.read_bytes()
    head = raw[: header_size(raw)]
    swapped = b"".join(raw[at : at + 32][::-1] for at in range(len(head), len(raw), 32))
    rising = head.replace(struct.pack("<d", 1500), struct.pack("<d", 1252)).replace(
        struct.pack("<d", -8), struct.pack("<d", 8)
    )
    command("heimdall", "-f", data, *QUICK, "-zap_chans", 0, 7, "-output_dir", tmp_path / "plain")
    for name, header in [("falling", head), ("rising", rising)]:
        (tmp_path / "in.fil").write_bytes(header + swapped)
        command(
            "heimdall", "-f", tmp_path / "in.fil", *QUICK, "-fswap", "-zap_chans", 0, 7, "-output_dir", tmp_path / name
        )
        assert cands(tmp_path / name) == cands(tmp_path / "plain")


def test_other_results_are_kept_unless_overwriting_is_asked(command, data, tmp_path):
    words = ["heimdall", "-f", data, *QUICK, "-output_dir", tmp_path]
    command(*words)
    command(*words)
    assert "--overwrite" in command(*words, "-detect_thresh", 90, status=1).stderr
    assert len(times(tmp_path)) == 2
    command(*words, "-detect_thresh", 90, "--overwrite")
    assert times(tmp_path) == []
    assert len(os.listdir(tmp_path)) == 1


def test_a_coincidencer_gets_the_rows_in_place_of_files(command, data, tmp_path):
    words = ["heimdall", "-f", data, *QUICK, "-nsamps_gulp", 2000, "-beam", 3]
    command(*words, "-output_dir", tmp_path / "files", "--trigger", tmp_path / "t.jsonl", "--trigger-dm-min", 200)
    assert [(t["beam"], round(t["time_s"], 1), t["rehearsal"]) for t in lines(tmp_path / "t.jsonl")] == [
        (3, 4.2, False)
    ]
    messages = []
    with server(lambda c: messages.append(read_all(c).decode())) as port:
        command(*words, "-output_dir", tmp_path / "none", "-coincidencer", f"127.0.0.1:{port}")
    wanted = []
    for i, path in enumerate(sorted((tmp_path / "files").iterdir())):
        rows = path.read_text().replace("\t\n", "\n")
        wanted.append(f"2023-02-25-00:00:00 {path.name[:19]} {2000 * i} 03 {len(rows.splitlines())}\n{rows}")
    assert messages == wanted
    assert not (tmp_path / "none").exists()
    with dead_port() as port:
        command(*words, "-output_dir", tmp_path / "lost", "-coincidencer", f"127.0.0.1:{port}", status=1)
    assert len(lines(tmp_path / "lost/undelivered.jsonl")) == 2


def test_the_rate_of_triggers_touches_neither_files_nor_messages(command, data, tmp_path):
    words = ["heimdall", "-f", data, *QUICK, "--trigger-rate", 1, "-output_dir", tmp_path]
    assert "rate limit" not in command(*words).stderr
    assert len(times(tmp_path)) == 2
    messages = []
    with server(lambda c: messages.append(read_all(c).decode())) as port:
        assert "rate limit" not in command(*words, "-coincidencer", f"127.0.0.1:{port}").stderr
    assert [len(message.splitlines()) for message in messages] == [1 + 2]
    assert len(os.listdir(tmp_path)) == 1


def test_a_ring_gives_one_observation(command, data, ring, feed, tmp_path):  # noqa: F811
    writer = feed(as_dada(data.read_bytes(), BEAM=5))
    words = [*QUICK, "-nsamps_gulp", 2000, "-boxcar_max", 4096]
    command(
        "heimdall",
        "-k",
        ring,
        *words,
        "-output_dir",
        tmp_path / "ring",
        "--trigger",
        tmp_path / "t.jsonl",
        timeout=PATIENCE,
    )
    assert writer.wait(PATIENCE) == 0
    command("heimdall", "-f", data, *words, "-beam", 5, "-output_dir", tmp_path / "file")
    assert cands(tmp_path / "ring") == cands(tmp_path / "file")
    assert {1.5, 4.2} <= {round(trigger["time_s"], 1) for trigger in lines(tmp_path / "t.jsonl")}


@pytest.mark.parametrize(
    "flags",
    [["-dm", 5], ["-dm", "a", "b"], ["-dm", 9, 8], ["-nsamps_gulp", 0], ["-coincidencer", "host"], ["--nonsense"]],
)
def test_bad_values_are_refused(command, data, tmp_path, flags):
    command("heimdall", "-f", data, *flags, status=2, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_real_burst_is_where_heimdall_finds_it(command, recording, tmp_path):
    command("heimdall", "-f", recording("your/28.fil"), "-output_dir", tmp_path, "--device", "cpu")
    best = max(cands(tmp_path)["2019-07-18-14:53:15_01.cand"])
    assert (best[1], best[5]) == (pytest.approx(1602, abs=2), pytest.approx(475.3, abs=2))

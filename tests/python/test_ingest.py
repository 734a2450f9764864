"""`hodr ingest` finds in a stream what `hodr search` finds in the file, and keeps its books."""

import json
import os
import re
import socket
import sqlite3
import struct
import subprocess
import time

import manual
import pytest
from streams import (
    SECOND,
    SET_UP,
    SETTINGS,
    TSAMP,
    Telescope,
    as_dada,
    check_books,
    essence,
    free_port,
    header_size,
    in_parts,
    parts,
    pieces,
    table,
    wait_for,
)

pytest_plugins = ["streams"]


def test_a_stream_cut_at_random_bytes_gives_the_candidates_of_the_file(ingest, sky, tmp_path):
    out = tmp_path / "out"
    running = ingest("-", "-o", out, "--trigger", tmp_path / "triggers.jsonl")
    for piece in pieces(sky.data, 1):
        running.write(piece)
    running.ends()
    assert essence(table(out / "candidates.csv")) == sky.found
    assert essence(in_parts(out, "rejected.csv")) == essence(table(sky.folder / "rejected.csv"))
    assert check_books(out, sky.seconds)["lost_s"] == 0
    triggers = [json.loads(line) for line in (tmp_path / "triggers.jsonl").read_text().splitlines()]
    assert sorted(trigger["sample"] * TSAMP for trigger in triggers) == pytest.approx(sky.times, abs=0.01)
    assert "60.00 s searched" in (out / "ingest.log").read_text()


def test_each_cut_holds_the_raw_spectra_around_its_pulse(ingest, command, sky, tmp_path):
    out = tmp_path / "out"
    running = ingest("-", "-o", out, "--trigger-dm-min", 200)
    running.write(sky.data)
    running.ends()
    wanted = [row for row in table(out / "candidates.csv") if float(row["dm"]) >= 200]
    cuts = sorted((out / "cuts").iterdir())
    assert 0 < len(cuts) == len(wanted) < len(sky.times)
    for cut, row in zip(cuts, wanted, strict=True):
        data = cut.read_bytes()
        spectra = data[header_size(data) :]
        first_s = (sky.data.index(spectra) - header_size(sky.data)) / SECOND
        at = data.index(b"tstart") + 6
        assert (struct.unpack("<d", data[at : at + 8])[0] - 60000) * 86400 == pytest.approx(first_s, abs=2e-6)
        sweep_s = 4148.808 * float(row["dm"]) * (1252**-2 - 1500**-2)
        assert first_s < float(row["time_s"]) - 0.2
        assert first_s + len(spectra) / SECOND > float(row["time_s"]) + sweep_s + 0.2


def test_cuts_stop_at_their_allowance(ingest, sky, tmp_path):
    running = ingest("-", "-o", tmp_path / "out", "--cut-space", 1e-6)
    running.write(sky.until(16))
    running.ends()
    running.says("raise --cut-space")
    assert len(list((tmp_path / "out/cuts").iterdir())) == 1


def test_rotation_leaves_the_search_unbroken_and_makes_ordinary_runs(ingest, command, sky, tmp_path):
    out = tmp_path / "out"
    running = ingest("-", "-o", out, "--rotate", 10)
    running.write(sky.data)
    running.ends()
    assert essence(table(out / "candidates.csv")) == sky.found
    check_books(out, sky.seconds)
    assert [part.name for part in parts(out)] == [f"2023-02-25T00-00-{tens}0_001" for tens in range(6)]
    for index, part in enumerate(parts(out)):
        assert all(float(row["time_s"]) // 10 == index for row in table(part / "candidates.csv"))
        with sqlite3.connect(part / "run.sqlite") as store:
            pictures = "SELECT time_s - first_s FROM candidates JOIN cutouts USING (event) WHERE reason = ''"
            leads = [lead for (lead,) in store.execute(pictures)]
        assert len(leads) == len(table(part / "candidates.csv"))
        assert all(0 < lead < 1 for lead in leads)
    command("replay", out, "-o", tmp_path / "again")
    assert [row[1:] for row in essence(table(tmp_path / "again/candidates.csv"))] == [row[1:] for row in sky.found]
    command("export", out, "--to", "heimdall", "-o", tmp_path / "cands")
    lines = [line for path in (tmp_path / "cands").rglob("*.cand") for line in path.read_text().splitlines()]
    assert sorted(int(line.split()[1]) * TSAMP for line in lines) == pytest.approx(sky.times, abs=0.01)


def test_a_run_has_its_report_and_a_long_log_is_set_aside(ingest, other_sky, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "ingest.log").write_bytes(b"\n" * (10 << 20))
    running = ingest("-", "-o", out, report=True)
    running.write(other_sky.data)
    running.ends()
    assert (parts(out)[0] / "report.html").exists()
    assert (out / "ingest.log").stat().st_size < 10_000 < (out / "ingest.1.log").stat().st_size


def test_the_cut_of_a_late_trigger_is_made_if_the_memory_allows(ingest, program, tmp_path):
    words = [*SET_UP, "--channels", 128, "--foff", -2, "--seconds", 60, "--pulse", "time=25,dm=350,width=1.5,snr=25"]
    data = subprocess.run([program, "simulate", "-o", "-", *map(str, words)], capture_output=True, check=True).stdout
    for memory in (1, 0):
        running = ingest("-", "-o", tmp_path / f"{memory}", "--width-max", 2, "--cut-memory", memory)
        running.write(data)
        running.ends()
        assert ("--cut-memory" in running.log.read_text()) == (memory == 0)
    assert len(list((tmp_path / "1/cuts").iterdir())) == 1


def test_masks_and_blank_stretches_are_shared_out_among_the_folders(ingest, sky, tmp_path):
    out = tmp_path / "out"
    data = bytearray(sky.until(30))
    data[len(sky.until(8)) : len(sky.until(13))] = bytes(5 * SECOND)
    running = ingest("-", "-o", out, "--rotate", 10, "--zap", 7)
    running.write(data)
    running.ends()
    check_books(out, 30)
    assert [float(row["masked_s"]) for row in table(out / "ledger.csv")] == pytest.approx([2, 3, 0], abs=0.1)
    for index, part in enumerate(parts(out)):
        masks = [(float(m["start_s"]), float(m["end_s"]), m["first_channel"]) for m in table(part / "masks.csv")]
        assert all(10 * index <= start < end <= 10 * index + 10 for start, end, _ in masks)
        assert any(channel == "7" and end - start > 6 for start, end, channel in masks)


def test_it_reconnects_and_plans_again_for_each_observation(ingest, sky, other_sky, tmp_path):
    out = tmp_path / "out"
    port = free_port()
    running = ingest(f"tcp://127.0.0.1:{port}", "-o", out, "--observations", 2)
    running.says("cannot connect")
    telescope = Telescope(port)
    telescope.accept().close()
    telescope.send(as_dada(sky.data), 2)
    telescope.send(other_sky.data, 3)
    running.ends()
    assert essence(table(out / "candidates.csv")) == sky.found + other_sky.found
    assert check_books(out, 87)["lost_s"] == pytest.approx(15, abs=1e-5)
    assert [row["why_lost"] for row in table(out / "ledger.csv")] == ["", "no data", ""]


def test_a_named_pipe_takes_one_writer_after_another_and_headers_part_observations(ingest, sky, other_sky, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    running = ingest(tmp_path / "pipe", "-o", tmp_path / "out", "--observations", 3)
    (tmp_path / "pipe").write_bytes(other_sky.data)
    wait_for(lambda: parts(tmp_path / "out"))
    (tmp_path / "pipe").write_bytes(sky.data + other_sky.data)
    running.ends()
    assert essence(table(tmp_path / "out/candidates.csv")) == other_sky.found + sky.found + other_sky.found
    assert len(set(parts(tmp_path / "out"))) == 3


def test_a_growing_file_is_followed_until_another_takes_its_name(ingest, sky, other_sky, tmp_path):
    out = tmp_path / "out"
    path = tmp_path / "growing.fil"
    path.write_bytes(sky.data[:50])
    running = ingest(path, "-o", out, "--observations", 2)
    running.says("waiting for it to grow")
    with path.open("ab", buffering=0) as file:
        file.write(sky.until(30.0001)[50:])
        wait_for(lambda: table(out / "candidates.csv"))
        file.write(sky.data[len(sky.until(30.0001)) :])
    (tmp_path / "next.fil").write_bytes(other_sky.data)
    (tmp_path / "next.fil").replace(path)
    running.says("24 channels")
    running.stop()
    assert essence(table(out / "candidates.csv")) == sky.found + other_sky.found


def test_a_longer_copy_of_a_growing_file_is_the_same_observation(ingest, sky, tmp_path):
    out = tmp_path / "out"
    path = tmp_path / "growing.fil"
    path.write_bytes(sky.until(30.0001))
    running = ingest(path, "-o", out, "--trigger", tmp_path / "triggers")
    running.says("waiting for it to grow")
    (tmp_path / "copy").write_bytes(sky.data + sky.until(0))  # the header ends the observation
    (tmp_path / "copy").replace(path)
    wait_for(lambda: sum(float(row["seconds"]) for row in table(out / "ledger.csv")) >= sky.seconds)
    running.stop()
    assert essence(table(out / "candidates.csv")) == sky.found
    assert len((tmp_path / "triggers").read_text().splitlines()) == len(sky.times)
    assert check_books(out, sky.seconds)["lost_s"] == 0


@pytest.mark.usefixtures("gpu")
def test_a_beam_that_does_not_fit_the_gpu_is_refused_and_not_moved_to_the_cpu(ingest, other_sky, tmp_path):
    running = ingest("-", "-o", tmp_path / "out", "--device", "auto", "--gpu-memory", 0.1)
    running.write(other_sky.data)
    running.ends(1)
    running.says("Too little memory")
    assert [row["why_lost"] for row in table(tmp_path / "out/ledger.csv")] == ["failed"]


def test_many_beams_share_a_device(ingest, command, other_sky, tmp_path, device):
    command("search", other_sky.path, "-o", tmp_path / "file", *SETTINGS, "--device", device)
    wanted = essence(table(tmp_path / "file/candidates.csv"))
    assert len(wanted) == len(other_sky.times)
    beams = 40
    out = tmp_path / "out"
    pipes = [tmp_path / f"{beam}" for beam in range(beams)]
    for pipe in pipes:
        os.mkfifo(pipe)
    running = ingest(*pipes, "-o", out, "--observations", 1, "--first-beam", 100, "--device", device)
    for pipe in pipes:
        pipe.write_bytes(other_sky.data)
    running.ends()
    rows = table(out / "candidates.csv")
    for beam in range(beams):
        assert essence(row for row in rows if row["beam"] == str(100 + beam)) == wanted
    assert len(parts(out)) == beams
    devices = {json.loads((run / "summary.json").read_text())["device"] for run in parts(out)}
    assert json.loads((tmp_path / "file/summary.json").read_text())["device"] in devices
    assert all(name.startswith(device) for name in devices)


def test_the_pretend_telescope_keeps_real_time(ingest, program, tmp_path):
    address = f"tcp://127.0.0.1:{free_port()}"
    words = ["simulate", "-o", address, *SET_UP, "--seconds", 3, "--real-time", "--beam", 5, "--ra", 10, "--dec", -20]
    began = time.time()
    with subprocess.Popen([program, *map(str, words), "--pulse", "time=2,dm=200,width=0.004,snr=30"]) as telescope:
        try:
            ingest(address, "-o", tmp_path / "out", "--observations", 1, "--trigger", tmp_path / "triggers").ends()
            assert telescope.wait(120) == 0
        finally:
            telescope.kill()
    (trigger,) = map(json.loads, (tmp_path / "triggers").read_text().splitlines())
    pulse = (float(trigger["mjd"]) - 40587) * 86400
    assert began + 2 - 0.01 < pulse < trigger["unix_s"]
    assert time.time() > pulse + 0.99
    header = json.loads((parts(tmp_path / "out")[0] / "summary.json").read_text())["header"]
    assert (trigger["beam"], header["ra_deg"], header["dec_deg"]) == pytest.approx((5, 10, -20))


def test_the_manuals_walk_through_finds_the_burst_in_both_beams(program, tmp_path):
    script = manual.commands("observatory.md", end="## Sources")
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        ports = {"7001": one.getsockname()[1], "7002": other.getsockname()[1]}
    manual.follow(re.sub("700[12]", lambda port: str(ports[port[0]]), script), program, tmp_path)
    assert len((tmp_path / "live/triggers.jsonl").read_text().splitlines()) >= 2
    (event,) = (row for row in table(tmp_path / "events/events.csv") if float(row["snr"]) > 10)
    assert (event["beam_list"], float(event["time_s"])) == ("1 2", pytest.approx(3, abs=0.002))


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, "at least one source"),
        (["-", "-"], 2, "twice"),
        (["udp://127.0.0.1:1"], 2, "tcp://HOST:PORT"),
        (["tcp://127.0.0.1"], 2, "HOST:PORT"),
        (["dada:ring"], 2, "hexadecimal"),
        (["-", "--rotate", 0], 2, "--rotate"),
        (["-", "--start", 5], 2, "start"),
        (["missing.fil"], 1, "cannot open"),
        (["-", "--mask", "missing.txt"], 1, "missing.txt"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_made(command, tmp_path, words, status, message):
    assert message in command("ingest", *words, "-o", "out", status=status, cwd=tmp_path, input="").stderr
    assert not (tmp_path / "out").exists()


def test_a_folder_that_is_in_use_or_holds_a_search_is_refused(ingest, command, sky, tmp_path):
    assert "results of a search" in command("ingest", "-", "-o", sky.folder, status=1, input="").stderr
    running = ingest("-", "-o", tmp_path / "out")
    wait_for((tmp_path / "out/ingest.log").exists)
    assert "Another hodr" in command("ingest", "-", "-o", tmp_path / "out", status=1, input="").stderr
    running.stop()

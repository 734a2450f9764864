"""Whatever goes wrong around `hodr ingest`, no stored candidate is lost or doubled, and the ledger adds up."""

import contextlib
import json
import random
import resource
import socket
import time

import pytest
from streams import SECOND, TSAMP, as_dada, check_books, essence, table, times, wait_for

pytest_plugins = ["streams"]


def test_a_writer_that_dies_within_a_spectrum(ingest, telescope, sky, other_sky, tmp_path):
    out = tmp_path / "out"
    running = ingest(telescope.name, "-o", out, "--observations", 2)
    telescope.send(sky.until(16) + b"\x80" * 13)
    telescope.send(other_sky.data)
    running.ends()
    running.says("its 13 bytes are left out")
    assert times(table(out / "candidates.csv")) == pytest.approx(sky.times[:4] + other_sky.times, abs=0.01)
    assert check_books(out, 87)["lost_s"] == pytest.approx(75 - 16, abs=1e-5)


def test_a_stall_loses_nothing_and_shows_in_the_health_check(ingest, telescope, sky, tmp_path):
    out = tmp_path / "out"
    running = ingest(telescope.name, "-o", out, "--metrics", 0, "--stall", 0.2)
    with telescope.accept() as connection:
        assert running.get("/health") == (200, "ok\n")
        connection.sendall(sky.until(26.5))
        wait_for(lambda: "sent nothing" in running.get("/health")[1])
        assert running.get("/health")[0] == 503
        wait_for(lambda: running.metric("lag_seconds") < 4 and running.metric("alerts_total") == 5)
        assert running.metric("real_time_factor") > 0
        assert running.metric("masked_share") < 0.05
        assert (running.metric("observing"), running.metric("healthy")) == (1, 0)
        connection.sendall(sky.data[len(sky.until(26.5)) :])
    wait_for(lambda: running.metric("observing") == 0)
    assert running.get("/health")[0] == 200
    assert running.metric("candidates_total", "accepted") == running.metric("triggers_total") == len(sky.times)
    assert running.metric("data_seconds_total") == pytest.approx(sky.seconds)
    running.stop()
    assert essence(table(out / "candidates.csv")) == sky.found
    assert check_books(out, sky.seconds)["lost_s"] == 0


def test_bad_observations_are_skipped_and_the_next_is_searched(ingest, telescope, sky, other_sky, tmp_path):
    out = tmp_path / "out"
    bad = {
        "no SIGPROC or DADA header": random.Random(1).randbytes(50_000),
        "unknown key": sky.until(1).replace(b"tstart", b"tstort"),
        "ended at byte 100 of its header": sky.data[:100],
        "channels is not within": as_dada(sky.until(1), NCHAN=10**9),
        "bytes a second": as_dada(sky.until(1), NCHAN=4096, TSAMP=0.002),
        "too few to search": sky.until(0.002),
        "nothing was searched": sky.until(0) + bytes(5 * SECOND),
    }
    running = ingest(telescope.name, "-o", out, "--observations", len(bad) + 1, "--metrics", 0)
    for message, data in bad.items():
        telescope.send(data)
        running.says(message)
        wait_for(lambda message=message: message in running.get("/health")[1])
    telescope.send(other_sky.data)
    running.ends(1)
    assert essence(table(out / "candidates.csv")) == other_sky.found
    assert check_books(out, 87)["masked_s"] == pytest.approx(5, abs=0.1)


def test_an_observation_that_the_settings_do_not_suit_is_entered_as_lost(ingest, sky, other_sky, tmp_path):
    running = ingest("-", "-o", tmp_path / "out", "--zap", 30)
    running.write(sky.until(6) + other_sky.data)
    running.ends(1)
    assert check_books(tmp_path / "out", 87)["lost_s"] == pytest.approx(81, abs=1e-5)
    assert table(tmp_path / "out/ledger.csv")[-1]["why_lost"] == "failed"
    running = ingest("-", "-o", tmp_path / "out")
    running.write(other_sky.data)
    running.ends()
    assert essence(table(tmp_path / "out/candidates.csv"))[-2:] == other_sky.found


def test_receivers_that_hang_or_are_dead_hold_nothing_up(ingest, sky, tmp_path):
    out = tmp_path / "out"
    with socket.create_server(("127.0.0.1", 0)) as hung, socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        receivers = [
            f"--trigger=tcp://127.0.0.1:{hung.getsockname()[1]}",
            f"--trigger=voevent://127.0.0.1:{hung.getsockname()[1]}",
            f"--trigger=tcp://127.0.0.1:{dead.getsockname()[1]}",
        ]
        running = ingest("-", "-o", out, *receivers, "--trigger", tmp_path / "triggers")
        running.write(sky.data)
        running.ends()
        missed = (out / "undelivered.jsonl").read_text()
        assert missed.count(f'tcp://127.0.0.1:{dead.getsockname()[1]}"') == len(sky.times)
    assert len((tmp_path / "triggers").read_text().splitlines()) == len(sky.times)
    assert essence(table(out / "candidates.csv")) == sky.found
    check_books(out, sky.seconds)


def test_sigterm_searches_what_has_come_and_exits_0(ingest, sky, tmp_path):
    out = tmp_path / "out"
    running = ingest("-", "-o", out, "--metrics", 0)
    running.write(sky.until(16))
    wait_for(lambda: running.metric("alerts_total") == 4)
    running.stop()
    assert [float(row["time_s"]) for row in table(out / "candidates.csv")] == pytest.approx(sky.times[:4], abs=0.01)
    seconds = float(table(out / "ledger.csv")[0]["seconds"])
    assert 14 < seconds <= 16
    check_books(out, seconds)


def test_after_a_kill_what_was_stored_is_completed_and_the_gap_is_entered(ingest, telescope, sky, other_sky, tmp_path):
    out = tmp_path / "out"
    running = ingest(telescope.name, "-o", out, "--observations", 1)
    with telescope.accept() as connection:
        connection.sendall(sky.until(50))
        wait_for(lambda: len(table(out / "candidates.csv")) >= 5)
        running.kill()
    listed = (out / "candidates.csv").read_text()
    (out / "candidates.csv").write_text(listed[:-150])  # as if it died between a commit and the end of its rows
    running = ingest(telescope.name, "-o", out, "--observations", 1)
    telescope.send(other_sky.data)
    running.ends()
    assert (out / "candidates.csv").read_text().startswith(listed)
    stored_s = float(table(out / "ledger.csv")[0]["seconds"])
    *before, first, second = times(table(out / "candidates.csv"))
    assert len(before) >= sum(at < stored_s - 2 for at in sky.times)
    assert [*before, first, second] == pytest.approx(sky.times[: len(before)] + other_sky.times, abs=0.01)
    assert check_books(out, 87)["lost_s"] == pytest.approx(75 - stored_s, abs=1e-5)


def test_a_store_that_a_power_cut_spoiled_is_set_aside(ingest, other_sky, tmp_path):
    live = tmp_path / "out/.live"
    live.mkdir(parents=True)
    (live / "a.1.00000000.sqlite").write_bytes(bytes(range(256)) * 64)
    (live / "b.2.00000000.sqlite").touch()
    running = ingest("-", "-o", tmp_path / "out")
    running.write(other_sky.data)
    running.ends()
    running.says("cannot be completed")
    assert [path.name for path in live.iterdir()] == ["a.1.00000000.sqlite.unread"]
    assert essence(table(tmp_path / "out/candidates.csv")) == other_sky.found


def test_kills_at_random_moments_of_a_file_lose_and_double_nothing(ingest, sky, other_sky, tmp_path):
    out = tmp_path / "out"
    words = ["-", "-o", out, "--rotate", 4]
    chance = random.Random(4)
    for seconds in sorted(chance.uniform(24, 60) for _ in range(5)):
        running = ingest(*words)
        rows = len(table(out / "ledger.csv"))
        running.write(sky.until(seconds))
        deadline = time.monotonic() + chance.uniform(0, 1)
        wait_for(lambda: len(table(out / "ledger.csv")) > rows + 1 or time.monotonic() > deadline)  # noqa: B023
        running.kill()
    for _ in range(2):
        running = ingest(*words)
        running.write(sky.data + other_sky.data)
        running.ends()
        assert sorted(times(table(out / "candidates.csv"))) == pytest.approx(
            sorted(sky.times + other_sky.times), abs=0.01
        )
        assert check_books(out, 87)["lost_s"] == pytest.approx(15, abs=1e-5)


def test_a_full_disk_ends_it_and_a_restart_loses_nothing(ingest, sky, tmp_path):
    out = tmp_path / "out"
    limit = 280_000

    def full():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    running = ingest("-", "-o", out, preexec_fn=full)
    with contextlib.suppress(BrokenPipeError):
        running.write(sky.until(32))
        wait_for(lambda: table(out / "candidates.csv") or running.process.poll() is not None)
        running.write(sky.data[len(sky.until(32)) :])
    running.ends(1)
    running.says("Make room")
    assert len(table(out / "candidates.csv")) < len(sky.times)
    assert list(out.glob("*/summary.json")) == []
    running = ingest("-", "-o", out)
    running.write(sky.data)
    running.ends()
    assert essence(table(out / "candidates.csv")) == sky.found
    assert check_books(out, sky.seconds)["lost_s"] == 0


def test_input_faster_than_the_search_is_dropped_only_if_asked_and_is_accounted_for(ingest, sky, tmp_path):
    out = tmp_path / "out"
    running = ingest("-", "-o", out, "--drop", "--metrics", 0, "--trigger", tmp_path / "triggers")
    running.write(sky.until(40))
    wait_for(lambda: "does not keep up" in running.get("/health")[1])
    wait_for(lambda: table(out / "ledger.csv"))
    for second in range(40, 60, 2):
        running.write(sky.until(second + 2)[len(sky.until(second)) :])
        wait_for(lambda: running.metric("lag_seconds") < 4)
    wait_for(lambda: running.metric("data_seconds_total", "dropped") > 0)
    running.ends()
    assert 0 < check_books(out, sky.seconds)["lost_s"] < 50
    spans = [(int(row["first_sample"]), int(row["end_sample"])) for row in table(out / "ledger.csv") if row["folder"]]
    whole = [at for at in sky.times if any(first <= at / TSAMP < end - 500 for first, end in spans)]
    assert whole[0] < 1 and whole[-1] > 50
    rows = table(out / "candidates.csv")
    triggers = [json.loads(line) for line in (tmp_path / "triggers").read_text().splitlines()]
    for found in (rows, triggers):
        for at in whole:
            assert sum(abs(int(row["sample"]) * TSAMP - at) < 0.01 for row in found) == 1
    assert len({row["id"] for row in rows}) == len(rows)


def test_no_client_upsets_the_monitor(ingest, tmp_path):
    running = ingest("-", "-o", tmp_path / "out", "--metrics", 0)
    address = ("127.0.0.1", running.port())
    chance = random.Random(5)
    with socket.create_connection(address):  # says nothing
        for _ in range(300):
            request = bytearray(b"GET /metrics?a=b HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n")
            for _ in range(chance.randint(1, 4)):
                at = chance.randrange(len(request))
                request[at : at + chance.randint(0, 5)] = chance.randbytes(chance.choice([0, 1, 1, 3, 9000]))
            with socket.create_connection(address, 120) as client, contextlib.suppress(OSError):
                client.sendall(request)
                client.shutdown(socket.SHUT_WR)
                assert client.recv(9) in (b"", b"HTTP/1.1 ")
        assert running.get("/health") == (200, "ok\n")
        assert running.get("/other")[0] == 404
    running.stop()

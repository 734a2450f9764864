"""Triggers, sent by `hodr replay` to receivers on loopback that work, fail and hang."""

import contextlib
import csv
import json
import os
import resource
import signal
import socket
import struct
import subprocess
import time
import xml.etree.ElementTree as ET

import pytest
from receivers import PATIENCE, dead_port, lines, read_all, server


def table(folder, rows):
    """A table of (snr, time, DM, width)."""
    path = folder / "table.csv"
    path.write_text("snr,time_s,dm,width_s\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


def train(count, step=2):
    return [(10, step * (i + 1), 100, 0.002) for i in range(count)]


@pytest.fixture(scope="module")
def run(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    data = folder / 'a "b",<c>.fil'
    pulses = ["--pulse", "time=0.5,dm=100,width=0.004,snr=20", "--pulse", "time=2.2,dm=200,width=0.004,snr=30"]
    command("simulate", "-o", data, "--seconds", 3.5, "--channels", 64, "--foff", -4, "--tsamp", 0.001, *pulses)
    command("search", data, "-o", folder / "run", "--dm-max", 300, "--device", "cpu", "--threshold", 9)
    return folder / "run"


def test_every_json_receiver_gets_the_candidates(command, run, tmp_path):
    streams = []
    with socket.socket(type=socket.SOCK_DGRAM) as udp, server(lambda c: streams.append(read_all(c))) as port:
        udp.bind(("127.0.0.1", 0))
        udp.settimeout(PATIENCE)
        receivers = [tmp_path / "t.jsonl", f"udp://127.0.0.1:{udp.getsockname()[1]}", f"tcp://127.0.0.1:{port}"]
        command("replay", run, "-o", tmp_path / "out", *(f"--trigger={name}" for name in receivers))
        datagrams = udp.recv(9000) + udp.recv(9000)
    assert streams == [datagrams] == [(tmp_path / "t.jsonl").read_bytes()]
    rows = list(csv.DictReader((run / "candidates.csv").read_text().splitlines()))
    assert len(rows) == 2
    for row, line in zip(rows, datagrams.splitlines(), strict=True):
        trigger = json.loads(line, parse_float=str)
        assert (trigger["mjd"], trigger["sample"], trigger["file"]) == (row["mjd"], int(row["sample"]), row["file"])
        assert float(trigger["dm"]) == pytest.approx(float(row["dm"]), abs=1e-4)
        assert trigger["rehearsal"] is True
    assert not (tmp_path / "out/undelivered.jsonl").exists()


def test_pace_sends_no_trigger_before_its_sweep_ends(command, run, tmp_path):
    began = time.time()
    command("replay", run, "-o", tmp_path / "out", "--pace", "--trigger", tmp_path / "t.jsonl")
    triggers = lines(tmp_path / "t.jsonl")
    assert len(triggers) == 2
    for t in triggers:
        assert t["unix_s"] - began > t["time_s"] + 4148.808 * t["dm"] * (t["freq_low_mhz"] ** -2 - t["top_mhz"] ** -2)


def test_a_coincidencer_gets_each_second_also_when_empty(command, run, tmp_path):
    messages = []
    with server(lambda c: messages.append(read_all(c).decode())) as port:
        command("replay", run, "-o", tmp_path / "out", "--trigger", f"coincidencer://127.0.0.1:{port}")
    heads = [message.splitlines()[0].split(" ") for message in messages]
    assert [head[2:] for head in heads] == [
        ["0", "01", "1"],
        ["1000", "01", "0"],
        ["2000", "01", "1"],
        ["3000", "01", "0"],
    ]
    assert len({head[0] for head in heads}) == 1
    assert len({head[1] for head in heads}) == 4
    fields = messages[2].splitlines()[1].split("\t")
    assert len(fields) == 9
    assert int(fields[1]) == pytest.approx(2200, abs=3)


def test_voevents_go_to_a_folder_and_to_a_broker_that_may_refuse(command, run, tmp_path):
    events = []

    def broker(connection):
        with connection.makefile("rb") as stream:
            events.append(stream.read(struct.unpack("!I", stream.read(4))[0]))
        role = "nak" if len(events) == 1 else "ack"
        reply = f'<trn:Transport xmlns:trn="x" role="{role}"><Meta><Result>not today</Result></Meta></trn:Transport>'
        connection.sendall(struct.pack("!I", len(reply)) + reply.encode())

    ours = ["role=observation", "ivorn=ivo://example.org/dish", "contact_name=Operator", "contact_email=op@example.org"]
    with server(broker) as port:
        receivers = [f"--trigger=voevent://127.0.0.1:{port}", f"--trigger=voevent:{tmp_path / 'xml'}"]
        command("replay", run, "-o", tmp_path / "out", *receivers, *(f"--voevent={item}" for item in ours))
    assert [path.read_bytes() for path in sorted((tmp_path / "xml").iterdir())] == events
    assert [ET.fromstring(event).get("role") for event in events] == ["test", "test"]
    (lost,) = lines(tmp_path / "out/undelivered.jsonl")
    assert "not today" in lost["reason"]
    assert lost["trigger"]["time_s"] == pytest.approx(0.5, abs=0.005)


def test_rules_are_inclusive(command, tmp_path):
    rows = [(9.9, 2, 100, 0.002), (10, 4, 100, 0.002), (20, 6, 99, 0.002), (20, 8, 200, 0.008), (20, 10, 201, 0.002)]
    rows += [(20, 12, 150, 0.001), (20, 14, 150, 0.009)]
    rules = {"snr": 10, "dm-min": 100, "dm-max": 200, "width-min": 0.002, "width-max": 0.008}
    options = [f"--trigger-{name}={value}" for name, value in rules.items()]
    command("replay", table(tmp_path, rows), "-o", tmp_path / "out", "--trigger", tmp_path / "t.jsonl", *options)
    assert [trigger["time_s"] for trigger in lines(tmp_path / "t.jsonl")] == [4, 8]


def test_the_rate_limit_holds_in_any_minute_and_records_the_rest(command, tmp_path):
    out = tmp_path / "out"
    command("replay", table(tmp_path, train(13, 10)), "-o", out, "--trigger", out / "t.jsonl", "--trigger-rate", 2)
    assert [trigger["time_s"] for trigger in lines(out / "t.jsonl")] == [10, 20, 70, 80, 130]
    assert [line["trigger"]["time_s"] for line in lines(out / "undelivered.jsonl")] == [
        30,
        40,
        50,
        60,
        90,
        100,
        110,
        120,
    ]


def test_a_pulsar_and_a_storm_leave_room_for_a_burst(command, tmp_path):
    pulsar = [(40, 0.2 * i, 27, 0.002) for i in range(1, 101)]
    storm = [(8, 25 + 0.2 * i, 50 * 1.04**i, 0.002) for i in range(100)]
    rows = [*pulsar, (12, 22, 40, 0.002), *storm, (50, 50, 27, 0.002)]
    command("replay", table(tmp_path, rows), "-o", tmp_path / "out", "--trigger", tmp_path / "t.jsonl")
    assert [trigger["snr"] for trigger in lines(tmp_path / "t.jsonl")] == [40] * 40 + [12] + [8] * 9 + [50]


def test_triggers_are_not_appended_to_a_file_of_another_kind(command, tmp_path):
    path = table(tmp_path, train(3))
    before = path.read_bytes()
    assert "JSON" in command("replay", path, "-o", tmp_path / "out", "--trigger", path, status=1).stderr
    assert path.read_bytes() == before


def test_a_dead_receiver_loses_nothing_unrecorded_and_spares_the_others(command, tmp_path):
    out = tmp_path / "out"
    with dead_port() as port:
        dead = [f"{kind}://127.0.0.1:{port}" for kind in ("tcp", "voevent", "coincidencer")]
        options = [f"--trigger={name}" for name in (*dead, out / "t.jsonl")]
        done = command("replay", table(tmp_path, train(5)), "-o", out, "--tsamp", 0.001, *options)
    sent = lines(out / "t.jsonl")
    assert len(sent) == 5
    for name in dead:
        assert [line["trigger"] for line in lines(out / "undelivered.jsonl") if line["receiver"] == name] == sent
        assert f"{name}: 0 of 5 triggers delivered" in done.stderr


def test_a_receiver_that_hangs_holds_up_nothing(command, tmp_path):
    """It has a connection, and never reads from it."""
    out = tmp_path / "out"
    with socket.socket() as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        listener.bind(("127.0.0.1", 0))
        listener.listen(64)
        options = ["--trigger", f"tcp://127.0.0.1:{listener.getsockname()[1]}", "--trigger", out / "t.jsonl"]
        command("replay", table(tmp_path, train(500)), "-o", out, *options, "--trigger-expiry", 1e5, timeout=PATIENCE)
        received = b""
        with listener.accept()[0] as connection, contextlib.suppress(ConnectionError):
            while len(received) < 4096 and (more := connection.recv(4096)):
                received += more
    sent = lines(out / "t.jsonl")
    lost = [line["trigger"] for line in lines(out / "undelivered.jsonl")]
    assert len(sent) == 500
    assert len(lost) > 450
    assert lost == sent[-len(lost) :]
    assert (out / "t.jsonl").read_bytes().startswith(received)


def test_a_broker_that_never_replies_has_taken_nothing(command, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        broker = f"voevent://127.0.0.1:{listener.getsockname()[1]}"
        command("replay", table(tmp_path, train(3)), "-o", tmp_path / "out", "--trigger", broker, timeout=PATIENCE)
    assert [line["trigger"]["time_s"] for line in lines(tmp_path / "out/undelivered.jsonl")] == [2, 4, 6]


def test_a_pipe_that_is_never_read_holds_up_nothing(command, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    command(
        "replay", table(tmp_path, train(500)), "-o", tmp_path / "o", "--trigger", tmp_path / "pipe", timeout=PATIENCE
    )
    arrived = os.read(reader, 1 << 20).count(b"\n")
    os.close(reader)
    assert 0 < arrived < 500 <= arrived + len(lines(tmp_path / "o/undelivered.jsonl"))


def test_a_receiver_that_comes_late_and_hangs_up_is_served(program, tmp_path):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(PATIENCE)
        options = ["--speed=20", "--trigger-expiry=1e5", f"--trigger=tcp://127.0.0.1:{listener.getsockname()[1]}"]
        words = [program, "replay", table(tmp_path, train(1000)), "-o", tmp_path / "out", *options]
        with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert any("Cannot deliver" in line for line in process.stderr)
                listener.listen()
                times = []
                for _ in range(2):
                    with listener.accept()[0] as connection, connection.makefile() as stream:
                        times.append([json.loads(stream.readline())["time_s"] for _ in range(3)])
            finally:
                process.terminate()
                process.communicate()
    assert times[0] == [2, 4, 6]
    assert times[1][0] > 6
    assert process.returncode == -signal.SIGTERM


def test_a_full_disk_leaves_whole_lines(command, tmp_path):
    limit = 1 << 20
    (tmp_path / "t.jsonl").write_text('{"old": 1}'.ljust(limit - 100) + "\n")
    words = ["replay", table(tmp_path, train(3)), "-o", tmp_path / "out", "--trigger", tmp_path / "t.jsonl"]
    command(*words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    assert lines(tmp_path / "t.jsonl") == [{"old": 1}]
    assert len(lines(tmp_path / "out/undelivered.jsonl")) == 3


@pytest.mark.parametrize(
    "options",
    [
        ["--trigger=smoke://signal"],
        ["--trigger=localhost:0"],
        ["--trigger=udp://localhost"],
        ["--trigger=tcp://localhost:65536"],
        ["--trigger=t.jsonl", "--trigger-dm-min=9", "--trigger-dm-max=8"],
        ["--trigger=t.jsonl", "--trigger-rate=-1"],
        ["--trigger=t.jsonl", "--speed=0"],
        ["--pace"],
    ],
)
def test_bad_options_are_refused_before_anything_is_written(command, run, tmp_path, options):
    command("replay", run, "-o", "out", *options, status=2, cwd=tmp_path)
    assert not list(tmp_path.iterdir())

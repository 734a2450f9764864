"""A pretend telescope, and a running `hodr ingest`, for the tests of streams. PYTEST_DONT_REWRITE"""

import csv
import itertools
import json
import random
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request

import pytest

CHANNELS = 32
TSAMP = 0.001
SET_UP = ["--channels", CHANNELS, "--fch1", 1500, "--foff", -8, "--tsamp", TSAMP]
SETTINGS = ["--dm-max", 400, "--width-max", 0.03, "--threshold", 8, "--device", "cpu", "--threads", 1]
SECOND = round(CHANNELS / TSAMP)  # bytes
SAME_COLUMNS = ["id", "snr", "time_s", "mjd", "sample", "dm", "width_s", "freq_low_mhz", "freq_high_mhz", "members"]


def wait_for(condition, what="a condition"):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def table(path):
    if not path.exists():
        return []
    text = path.read_text()
    return list(csv.DictReader(text[: text.rfind("\n") + 1].splitlines()))


def essence(rows):
    return [[row[name] for name in SAME_COLUMNS] for row in rows]


def times(rows):
    return [float(row["time_s"]) for row in rows]


def parts(folder):
    return [folder / row["folder"] for row in table(folder / "ledger.csv") if row["folder"]]


def in_parts(folder, name):
    return [row for part in parts(folder) for row in table(part / name)]


def check_books(folder, seconds):
    """The ledger of one source tiles `seconds`, and agrees with the folders. Returns its totals."""
    rows = table(folder / "ledger.csv")
    totals = {name: sum(float(row[name]) for row in rows) for name in ("searched_s", "masked_s", "lost_s")}
    assert sum(totals.values()) == pytest.approx(seconds, abs=1e-4)
    assert min(float(row[name]) for row in rows for name in totals) >= 0
    for row, after in itertools.pairwise(rows):
        assert float(after["start_mjd"]) == pytest.approx(float(row["end_mjd"]), abs=3e-6 / 86400)
    summaries = [json.loads((part / "summary.json").read_text()) for part in parts(folder)]
    assert sum(summary["seconds_searched"] for summary in summaries) == pytest.approx(totals["searched_s"], abs=1e-4)
    assert essence(in_parts(folder, "candidates.csv")) == essence(table(folder / "candidates.csv"))
    assert sorted(path.name for path in folder.glob("[0-9]*")) == sorted(part.name for part in parts(folder))
    assert list((folder / ".live").iterdir()) == []
    return totals


def header_size(data):
    return data.index(b"HEADER_END") + len(b"HEADER_END")


def as_dada(data, start="2023-02-25-00:00:00", **more):
    keys = {"HDR_VERSION": 1.0, "HDR_SIZE": 4096, "NCHAN": CHANNELS, "NBIT": 8, "NPOL": 1, "BW": -8 * CHANNELS}
    keys |= {"FREQ": 1504 - 4 * CHANNELS, "TSAMP": 1000, "UTC_START": start, "OBS_OFFSET": 0, **more}
    text = "".join(f"{key} {value}\n" for key, value in keys.items())
    return text.encode().ljust(4096, b"\0") + data[header_size(data) :]


def pieces(data, seed):
    """Cuts at random bytes: finely through the header, and then on every scale."""
    chance = random.Random(seed)
    at = 0
    while at < len(data):
        size = chance.randint(1, 7 if at < 400 else 1 << chance.randint(0, 16))
        yield data[at : at + size]
        at += size


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Telescope:
    """Serves on loopback."""

    def __init__(self, port=0):
        self.server = socket.create_server(("127.0.0.1", port))
        self.server.settimeout(120)
        self.name = f"tcp://127.0.0.1:{self.server.getsockname()[1]}"

    def accept(self):
        connection = self.server.accept()[0]
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(120)
        return connection

    def send(self, data, seed=0):
        with self.accept() as connection:
            for piece in pieces(data, seed):
                connection.sendall(piece)


class Ingest:
    def __init__(self, program, log, words, **options):
        self.log = log
        with log.open("w") as errors:
            self.process = subprocess.Popen(
                [program, "ingest", *map(str, [*SETTINGS, *words])], stdin=subprocess.PIPE, stderr=errors, **options
            )

    def says(self, text):
        def said():
            running = self.process.poll() is None
            assert running or text in self.log.read_text(), self.log.read_text()
            return text in self.log.read_text()

        wait_for(said, text)

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def ends(self, status=0):
        self.process.communicate(timeout=300)
        assert self.process.returncode == status, self.log.read_text()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(120) == 0, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def port(self):
        self.says("/health on port ")
        return int(self.log.read_text().split("/health on port ")[1].split()[0])

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self.port()}{path}", timeout=120) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name, label=""):
        lines = self.get("/metrics")[1].splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"hodr_{name}") and label in line)


@pytest.fixture
def ingest(program, tmp_path):
    """Starts `hodr ingest` with the given words, and sees that it does not outlive the test."""
    started = []

    def start(*words, report=False, **options):
        words = words if report else (*words, "--no-report")
        started.append(Ingest(program, tmp_path / f"log-{len(started)}", words, **options))
        return started[-1]

    yield start
    for one in started:
        one.kill()


@pytest.fixture
def telescope():
    made = Telescope()
    yield made
    made.server.close()


class Sky:
    """A simulated observation, and what `hodr search` finds in its file."""

    def __init__(self, command, folder, seconds, times, *words):
        self.seconds = seconds
        self.times = times
        self.path = folder / "sky.fil"
        pulses = [f"--pulse=time={at},dm={100 + 37 * i % 250},width=0.004,snr=25" for i, at in enumerate(times)]
        command("simulate", "-o", self.path, *SET_UP, "--seconds", seconds, *pulses, *words)
        command("search", self.path, "-o", folder / "found", *SETTINGS)
        self.data = self.path.read_bytes()
        self.folder = folder / "found"
        self.found = essence(table(self.folder / "candidates.csv"))
        assert len(self.found) == len(times)

    def until(self, seconds):
        return self.data[: header_size(self.data) + round(seconds * SECOND)]


@pytest.fixture(scope="session")
def sky(command, tmp_path_factory):
    """Two of its pulses lie just either side of a multiple of 10 s."""
    times = [0.3, 4, 9.9995, 14, 20.0005, 27, 33, 41, 48, 55, 59]
    return Sky(command, tmp_path_factory.mktemp("sky"), 60, times)


@pytest.fixture(scope="session")
def other_sky(command, tmp_path_factory):
    """It has another set-up, and begins 15 s after the end of `sky`."""
    words = ["--channels", 24, "--bits", 2, "--tsamp", 0.002, "--mjd", 60000 + 75 / 86400, "--seed", 2]
    return Sky(command, tmp_path_factory.mktemp("other"), 12, [3, 8], *words)

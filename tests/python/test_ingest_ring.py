"""A real PSRDADA ring. These run where its tools are on the PATH or in $PSRDADA_ROOT/bin."""

import os
import random
import shutil
import subprocess

import pytest
from streams import CHANNELS, SECOND, SETTINGS, as_dada, check_books, essence, header_size, table, wait_for

pytest_plugins = ["streams"]

BLOCK = SECOND


def tool(name):
    path = shutil.which(name) or shutil.which(name, path=os.path.join(os.environ.get("PSRDADA_ROOT", "/usr"), "bin"))
    return path or pytest.skip(f"{name} is not installed")


def make_ring(key):
    subprocess.run([tool("dada_db"), "-k", key, "-b", str(BLOCK), "-n", "4"], check=True, capture_output=True)


@pytest.fixture
def ring():
    """The key of a new ring, which is destroyed afterwards."""
    key = f"{random.SystemRandom().randrange(0x1000_0000, 0x7000_0000, 2):x}"
    make_ring(key)
    try:
        yield key
    finally:
        subprocess.run([tool("dada_db"), "-k", key, "-d"], check=True, capture_output=True)


@pytest.fixture
def feed(ring, tmp_path):
    """Starts dada_diskdb on some bytes."""
    writers = []

    def start(data):
        path = tmp_path / f"{len(writers)}.dada"
        path.write_bytes(data)
        writers.append(subprocess.Popen([tool("dada_diskdb"), "-k", ring, "-s", "-f", path], stderr=subprocess.DEVNULL))
        return writers[-1]

    yield start
    for writer in writers:
        writer.kill()
        writer.wait()


def test_three_observations_in_a_row_give_the_candidates_of_their_files(ingest, command, ring, feed, sky, tmp_path):
    out = tmp_path / "out"
    running = ingest(f"dada:{ring}", "-o", out, "--observations", 3)
    wanted = []
    # The second ends exactly at the end of a block, and the third begins within a spectrum.
    for index, (seconds, offset) in enumerate([(21.5, 0), (15, 0), (28.25, 5 * SECOND - 7)]):
        data = as_dada(sky.until(seconds), f"2023-02-25-00:0{index}:00", OBS_OFFSET=offset)
        assert feed(data[:4096] + bytes(-offset % CHANNELS) + data[4096:]).wait(120) == 0
        command("search", tmp_path / f"{index}.dada", "-o", tmp_path / f"{index}", *SETTINGS)
        wanted += essence(table(tmp_path / f"{index}/candidates.csv"))
    running.ends()
    assert len(wanted) == 5 + 4 + 6
    assert essence(table(out / "candidates.csv")) == wanted
    check_books(out, 125 + 28.25)


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_a_restart_takes_up_an_observation_at_the_right_time(ingest, ring, feed, sky, tmp_path, how):
    out = tmp_path / "out"
    running = ingest(f"dada:{ring}", "-o", out, "--metrics", 0)
    running.port()
    getattr(running, how)()  # first while nothing is in the ring

    data = as_dada(sky.until(25) + sky.data[header_size(sky.data) :] * 15)
    running = ingest(f"dada:{ring}", "-o", out)
    writer = feed(data)
    wait_for(lambda: table(out / "candidates.csv"))
    getattr(running, how)()
    running = ingest(f"dada:{ring}", "-o", out, "--observations", 2)
    running.says("going on from byte")
    assert writer.wait(120) == 0
    assert feed(as_dada(sky.until(5), "2023-02-25-00:16:00")).wait(120) == 0
    running.ends()

    assert check_books(out, 965)["lost_s"] < 35 + 80
    true = sky.times[:5] + [25 + 60 * turn + at for turn in range(15) for at in sky.times] + [960.3, 964]
    found = [(float(row["mjd"]) - 60000) * 86400 for row in table(out / "candidates.csv")]
    nearest = [min(true, key=lambda at: abs(at - time)) for time in found]
    assert found == pytest.approx(nearest, abs=0.05)
    assert len(set(nearest)) == len(nearest) > len(true) - 20
    assert nearest[-3:] == true[-3:]


@pytest.mark.parametrize("seen", [True, False], ids=["seen", "replaced at once"])
def test_the_ring_of_a_writer_that_died_is_not_read_until_it_is_made_again(ingest, ring, feed, sky, tmp_path, seen):
    out = tmp_path / "out"
    running = ingest(f"dada:{ring}", "-o", out, "--metrics", 0, "--observations", 2)
    writer = feed(as_dada(sky.data + sky.data[header_size(sky.data) :] * 15))
    wait_for(lambda: table(out / "candidates.csv"))
    later = as_dada(sky.until(8), "2023-02-25-01:00:00")
    if not seen:
        successor = feed(later)  # waits for its turn
    writer.kill()
    running.says("its writer died")
    if seen:
        successor = feed(later)
    wait_for(lambda: running.get("/health")[0] == 503)
    assert running.metric("observations_total") == 1
    successor.kill()
    successor.wait()

    subprocess.run([tool("dada_db"), "-k", ring, "-d"], check=True, capture_output=True)
    make_ring(ring)
    assert feed(later).wait(120) == 0
    running.ends()
    assert (float(table(out / "candidates.csv")[-1]["mjd"]) - 60000) * 86400 == pytest.approx(3604, abs=0.01)
    check_books(out, 3608)


def test_without_the_library_a_ring_is_refused_with_the_way_out(command, tmp_path):
    done = command("heimdall", "-k", "a000", status=1, cwd=tmp_path, env=os.environ | {"PSRDADA_ROOT": str(tmp_path)})
    assert "PSRDADA cannot be loaded" in done.stderr
    assert "PSRDADA_ROOT" in done.stderr

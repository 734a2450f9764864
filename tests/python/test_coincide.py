"""`hodr coincide`, on stored beams and on live ones."""

import contextlib
import json
import math
import random
import re
import resource
import socket
import subprocess
from pathlib import Path

import pytest
from receivers import PATIENCE, lines
from streams import SET_UP, SETTINGS, table, wait_for

STAMP = "2024-01-01-00:00:00"
# A middle beam and two rings of six, in degrees.
PATTERN = [(0, 0)] + [
    (radius * math.cos(math.radians(turn + 60 * i)), radius * math.sin(math.radians(turn + 60 * i)))
    for radius, turn in [(0.5, 0), (0.866, 30)]
    for i in range(6)
]


def events(folder):
    return [(round(float(row["time_s"]), 1), row["beam_list"]) for row in table(folder / "events.csv")]


def rejected(folder):
    rows = table(folder / "rejected_events.csv")
    return [(round(float(row["time_s"]), 1), int(row["beams"]), row["reason"]) for row in rows]


def all_rows(folder):
    rows = [line.split("\t") for path in sorted(folder.rglob("*_all.cand")) for line in path.read_text().splitlines()]
    assert all(len(row) == 14 for row in rows)
    return rows


def cand_row(time, snr=10, dm=300, width=4):
    sample = round(time / 64e-6)
    return f"{snr:g}\t{sample}\t{sample * 64e-6:.6g}\t{width}\t77\t{dm}\t5\t{sample - 3}\t{sample + 9}"


def write_cands(folder, beams, stamp=STAMP):
    """`beams` has the rows of each beam, by its number."""
    folder.mkdir(exist_ok=True)
    for number, rows in beams.items():
        (folder / f"{stamp}_{number:02}.cand").write_text("".join(f"{row}\t\n" for row in rows))
    return folder


def trigger(beam, time, snr=10, dm=300, **more):
    fields = {"beam": beam, "time_s": time, "snr": snr, "dm": dm, "width_s": 0.002, "start_mjd": "60310.5"}
    fields |= {"freq_low_mhz": 1200, "freq_high_mhz": 1500, "top_mhz": 1500, "tsamp": 0.001, **more}
    return json.dumps(fields) + "\n"


@pytest.fixture(scope="module")
def thirteen(command, tmp_path_factory):
    """Searched beams. All have an impulse at 1 s and a swept one at 2 s; three neighbours a burst at 3 s; two that lie
    opposite something at 4 s; and one a burst at 5 s."""
    folder = tmp_path_factory.mktemp("beams")
    for beam, (x, y) in enumerate(PATTERN, 1):
        pulses = [(1, 0, 25), (2, 60, 25)]
        pulses += (
            [(3, 300, 40 - 8 * beam)] * (beam <= 3) + [(4, 200, 25)] * (beam in (8, 11)) + [(5, 100, 20)] * (beam == 13)
        )
        words = [f"--pulse=time={time},dm={dm},width=0.004,snr={snr}" for time, dm, snr in pulses]
        place = ["--beam", beam, "--ra", 100 + x, "--dec", y]
        command("simulate", "-o", folder / f"{beam:02}.fil", *SET_UP, "--seconds", 6, "--seed", beam, *place, *words)
    command("search", *sorted(folder.glob("*.fil")), "-o", folder / "run", *SETTINGS)
    return folder / "run"


def test_of_thirteen_beams_all_or_distant_ones_are_interference(command, thirteen, tmp_path):
    command("coincide", thirteen, "-o", tmp_path)
    assert events(tmp_path) == [(3, "1 2 3"), (5, "13")]
    assert rejected(tmp_path)[-2:] == [(2, 13, "many-beams"), (4, 2, "distant-beams")]
    assert set(rejected(tmp_path)[:-2]) <= {(1, 13, "many-beams")}
    rows = all_rows(tmp_path)
    assert len(rows) == len(table(thirteen / "candidates.csv"))
    verdicts = {(round(float(row[2])), int(row[9]), int(row[10])) for row in rows}
    assert verdicts == {(2, 13, 1 << 16 | 8191), (3, 3, 0b111), (4, 2, 1 << 16 | 1 << 7 | 1 << 10), (5, 1, 1 << 12)}
    assert "--overwrite" in command("coincide", thirteen, "-o", tmp_path, status=1).stderr
    command("coincide", thirteen, "-o", tmp_path, "--overwrite", "--radius", 2, "--max-beams", 2)
    assert [time for time, _ in events(tmp_path)] == [4, 5]


def test_the_two_real_beams_are_one_burst(command, recording, tmp_path):
    files = [recording("your/28.fil"), recording("your/29.fil")]
    command("search", *files, "-o", tmp_path / "run", "--dm-max", 1000, "--device", "cpu")
    command("coincide", tmp_path / "run", "-o", tmp_path / "out")
    assert events(tmp_path / "out") == [(2.0, "2 1")]
    assert rejected(tmp_path / "out") == []
    assert [row[9:12] for row in all_rows(tmp_path / "out")] == [["2", "3", "2"]] * 2


def test_a_beam_that_is_given_twice_is_refused(command, thirteen, tmp_path):
    command("replay", thirteen / "01", "-o", tmp_path / "again")
    assert "Leave one out" in command("coincide", thirteen, tmp_path / "again", "-o", tmp_path / "out", status=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_hundred_beams_of_cand_files_late_in_an_observation(command, tmp_path):
    beams = {beam: [cand_row(9000.0052 + 1e-4 * (beam % 9), dm=3 + beam % 5)] for beam in range(1, 101)}
    for beam in (17, 33, 100):
        beams[beam].append(cand_row(9005, snr=beam))
    folder = write_cands(tmp_path / "in", beams)
    command("coincide", *folder.iterdir(), "-o", tmp_path / "out")
    assert events(tmp_path / "out") == [(9005, "100 33 17")]
    assert rejected(tmp_path / "out") == [(9000, 100, "many-beams")]
    rows = all_rows(tmp_path / "out")
    given = [row.split() for own in beams.values() for row in own]
    assert sorted(list(map(float, row[:9])) for row in rows) == sorted(list(map(float, row)) for row in given)
    assert {tuple(row[9:]) for row in rows if row[5] == "300"} == {
        ("3", "0", "100", "100", b) for b in ("17", "33", "100")
    }
    assert (tmp_path / f"out/{STAMP}_all.cand").exists()


def test_blocks_of_one_observation_meet_and_those_of_two_do_not(command, tmp_path):
    write_cands(tmp_path / "in", {1: [cand_row(5), cand_row(16.7771, 20)], 2: []})
    write_cands(tmp_path / "in", {1: [], 2: [cand_row(16.7773)]}, "2024-01-01-00:00:16")
    write_cands(tmp_path / "in", {1: [], 2: [cand_row(5)]}, "2024-01-01-00:10:00")
    command("coincide", tmp_path / "in", "-o", tmp_path / "out")
    assert events(tmp_path / "out") == [(5, "1"), (16.8, "1 2"), (5, "2")]
    assert len(list((tmp_path / "out").glob("*_all.cand"))) == 3


def test_bursts_survive_interference_sidelobes_and_each_other(command, tmp_path):
    text = "".join(trigger(beam, 1, dm=2) + trigger(beam, 2, width_s=0.2) for beam in range(1, 14))
    text += trigger(3, 1, dm=40) + trigger(3, 2)  # at the times of interference, but of another DM or width
    text += trigger(1, 3, snr=200) + "".join(trigger(beam, 3, snr=12) for beam in range(2, 14))
    text += "".join(trigger(beam, time, snr=20 - beam) for beam in (5, 6) for time in (4, 4.004))
    text += "".join(trigger(beam, 5, dm=9) for beam in range(1, 14)) + trigger(4, 5.003, snr=8, dm=9)  # left over
    (tmp_path / "t.jsonl").write_text(text + text)
    command("coincide", tmp_path / "t.jsonl", "-o", tmp_path / "out")
    everywhere = " ".join(map(str, range(1, 14)))
    assert events(tmp_path / "out") == [(1, "3"), (2, "3"), (3, everywhere), (4, "5 6"), (4, "5 6")]
    assert rejected(tmp_path / "out") == [(time, 13, "many-beams") for time in (1, 2, 5, 5)]


def test_a_burst_may_fade_along_a_row_of_beams(command, tmp_path):
    """As in fan beams, or tied-array beams that overlap closely."""
    sightings = [(beam, 1, 30 - 4 * abs(beam - 20.1)) for beam in range(17, 24)]
    sightings += [(10, 2, 30), (11, 2, 20), (14, 2, 25)]
    (tmp_path / "t.jsonl").write_text("".join(trigger(*sighting) for sighting in sightings))
    (tmp_path / "beams.csv").write_text("beam,x_arcmin,y_arcmin\n" + "".join(f"{i},{i},0\n" for i in range(1, 101)))
    command("coincide", tmp_path / "t.jsonl", "-o", tmp_path / "out", "--positions", tmp_path / "beams.csv")
    assert events(tmp_path / "out") == [(1, "20 21 19 22 18 23 17")]
    assert rejected(tmp_path / "out") == [(2, 3, "distant-beams")]


def test_beams_of_one_number_are_numbered_in_the_order_given(command, tmp_path):
    (tmp_path / "t.jsonl").write_text("".join(trigger(0, i + 1, file=f"{name}.fil") for i, name in enumerate("qdxbma")))
    command("coincide", tmp_path / "t.jsonl", "-o", tmp_path / "out")
    assert events(tmp_path / "out") == [(i, str(i)) for i in range(1, 7)]


def test_beams_keep_their_numbers_when_the_next_observation_follows_at_once(command, tmp_path):
    following = f"{60310.5 + 10 / 86400:.13f}"
    (tmp_path / "t.jsonl").write_text(trigger(7, 9.6, file="a.fil") + trigger(7, 2, file="b.fil", start_mjd=following))
    command("coincide", tmp_path / "t.jsonl", "-o", tmp_path / "out")
    assert events(tmp_path / "out") == [(9.6, "7"), (2, "7")]


def test_beams_whose_bands_end_apart_see_one_burst(command, tmp_path):
    later = 1 + 4148.808 * 300 * (1400**-2 - 1500**-2)
    (tmp_path / "t.jsonl").write_text(trigger(1, 1) + trigger(2, later, snr=20, top_mhz=1400, freq_high_mhz=1400))
    command("coincide", tmp_path / "t.jsonl", "-o", tmp_path / "out")
    assert events(tmp_path / "out") == [(1.1, "2 1")]


def test_an_export_of_many_beams_gives_their_events(command, thirteen, tmp_path):
    command("export", thirteen, "--to", "heimdall", "-o", tmp_path / "cands")
    command("coincide", tmp_path / "cands", "-o", tmp_path / "out")
    found = [(time, set(beams.split())) for time, beams in events(tmp_path / "out")]
    assert found == [(3, {"1", "2", "3"}), (4, {"8", "11"}), (5, {"13"})]


@pytest.mark.parametrize(
    "text",
    [
        "beam,ra_deg,dec_deg\n0,359.9,0\n1,0.1,0\n2,0.3,0\n3,0.5,0\n",
        "\ufeffOur beams\r\n\r\nY (arcmin);Beam;X (arcmin)\r\n0;M00;0\r\n0;M01;1,5\r\n0;M02;3\r\n0;M03;4,5\r\n",
        "# beam ra dec\n0 01:00:00 -00:30:00\n1 01:00:00 -00:10:00\n2 01:00:00 +00:10:00\n3 01:00:00 00:30:00\n",
    ],
)
def test_a_table_gives_positions_where_the_headers_are_all_alike(command, tmp_path, text):
    sightings = [(0, 1), (1, 1), (0, 2), (3, 2)]
    (tmp_path / "t.jsonl").write_text("".join(trigger(beam, time, ra_deg=5, dec_deg=5) for beam, time in sightings))
    assert "--positions" in command("coincide", tmp_path / "t.jsonl", "-o", tmp_path / "blind").stderr
    assert len(events(tmp_path / "blind")) == 2
    (tmp_path / "beams.csv").write_text(text)
    command("coincide", tmp_path / "t.jsonl", "-o", tmp_path / "out", "--positions", tmp_path / "beams.csv")
    assert events(tmp_path / "out") == [(1, "0 1")]
    assert rejected(tmp_path / "out") == [(2, 2, "distant-beams")]
    assert sorted(row[13] for row in all_rows(tmp_path / "out")) == ["1", "1", "2", "4"]


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        (f"{STAMP}_01.cand", cand_row(1) + "\n" + cand_row(2).replace("300", "x"), ".cand:2: field 6"),
        ("notes.txt", "no candidates here\n", "not a table"),
        ("beam.fil", "\f\0\0\0HEADER_START", "hodr search"),
        ("t.jsonl", '{"snr": 9}\n', "t.jsonl:1"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(command, tmp_path, name, text, said):
    (tmp_path / name).write_text(text)
    assert said in command("coincide", tmp_path / name, "-o", tmp_path / "out", status=1).stderr
    assert not (tmp_path / "out").exists()


@contextlib.contextmanager
def listening(program, folder, *words, **options):
    """Gives the port of a live `hodr coincide`, which must end well at SIGTERM."""
    log = folder.with_suffix(".log")
    with log.open("w") as errors:
        process = subprocess.Popen(
            [program, "coincide", "--listen", "0", "-o", folder, *map(str, words)], stderr=errors, **options
        )
    folder.with_suffix(".pid").write_text(str(process.pid))
    try:
        yield int(wait_for(lambda: re.search(r"Listening on 127\.0\.0\.1:(\d+)\n", log.read_text()))[1])
        process.terminate()
        assert process.wait(PATIENCE) == 0, log.read_text()
    finally:
        process.kill()
        process.wait()


def send(port, text):
    """Returns once it has been read."""
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection, contextlib.suppress(OSError):
        connection.sendall(text if isinstance(text, bytes) else text.encode())
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1)


@pytest.mark.parametrize("kind", ["tcp", "udp", "coincidencer"])
def test_a_rehearsal_gives_the_events_of_the_stored_beams(program, command, thirteen, tmp_path, kind):
    out = tmp_path / "out"
    words = ["--wait", 3600, "--trigger", tmp_path / "bursts.jsonl"]
    if kind == "coincidencer":
        rows = "".join(f"{beam},{x},{y}\n" for beam, (x, y) in enumerate(PATTERN, 1))
        (tmp_path / "beams.csv").write_text("beam,x_deg,y_deg\n" + rows)
        words += ["--positions", tmp_path / "beams.csv"]
    with listening(program, out, *words) as port:
        command("replay", thirteen, "-o", tmp_path / "again", "--trigger", f"{kind}://127.0.0.1:{port}")
    assert events(out) == [(3, "1 2 3"), (5, "13")]
    assert rejected(out) == [(2, 13, "many-beams"), (4, 2, "distant-beams")]
    assert len(all_rows(out)) == 19
    bursts = lines(tmp_path / "bursts.jsonl")
    assert [(t["beam"], t["rehearsal"]) for t in bursts] == [(1, kind != "coincidencer"), (13, kind != "coincidencer")]
    assert [(t["mjd"] - 60000) * 86400 for t in bursts] == pytest.approx([3, 5], abs=0.005)


def test_a_block_is_written_when_all_of_heimdalls_beams_have_sent_it(program, tmp_path):
    out = tmp_path / "out"
    with (
        listening(program, out, "--beams", 40, "--wait", 3600) as port,
        socket.create_connection(("127.0.0.1", port)) as stalled,
    ):
        stalled.sendall(f"{STAMP} {STAMP} 0 01 5\n".encode()[:30])
        for beam in range(1, 41):
            rows = [cand_row(17)] + [cand_row(20, snr=beam)] * (beam >= 39)
            assert events(out) == []
            send(port, f"{STAMP} 2024-01-01-00:00:16 262144 {beam:02} {len(rows)}\r\n" + "\r\n".join(rows) + "\r\n")
        wait_for(lambda: len(all_rows(out)) == 42)
        assert events(out) == [(20, "40 39")]
        assert rejected(out) == [(17, 40, "many-beams")]
    assert [path.name for path in (out / STAMP).iterdir()] == ["2024-01-01-00:00:16_all.cand"]


def test_late_beams_repeats_noise_and_restarts_make_no_second_burst(program, tmp_path):
    out = tmp_path / "out"
    chance = random.Random(1)
    with listening(program, out, "--wait", 0) as port:
        for _ in range(20):
            send(port, chance.randbytes(chance.randint(1, 100000)))
        send(port, trigger(1, 1, file='=a,"b"'))
        wait_for(lambda: events(out))
        send(port, '{"snr": "high"}\n' + trigger(1, 1, file='=a,"b"') + trigger(2, 1))
        wait_for(lambda: rejected(out))
    with listening(program, out, "--wait", 3600) as port:
        send(port, trigger(1, 2))
    assert events(out) == [(1, "1"), (2, "1")]
    assert rejected(out) == [(1, 2, "late")]
    assert table(out / "events.csv")[0]["file"] == './=a,"b"'


def test_early_triggers_are_compared_among_themselves_and_make_no_events(program, command, tmp_path):
    early = {"early": True, "freq_low_mhz": 1400}
    text = "".join(trigger(beam, 1, **early) for beam in range(1, 7))
    text += trigger(1, 2, 12, trigger_id="a", **early) + trigger(2, 2, 10, trigger_id="b", **early)
    text += "".join(trigger(beam, 2, 40 - 10 * beam, trigger_id=name) for beam, name in enumerate("abc", 1))
    with listening(program, tmp_path / "out", "--wait", 3600, "--trigger", tmp_path / "bursts.jsonl") as port:
        send(port, text)
    sent = [(t["early"], t["snr"], t["trigger_id"]) for t in lines(tmp_path / "bursts.jsonl")]
    assert sent == [(True, 12, "a"), (False, 30, "a")]
    (tmp_path / "t.jsonl").write_text(text)
    command("coincide", tmp_path / "t.jsonl", "-o", tmp_path / "stored")
    for folder in (tmp_path / "out", tmp_path / "stored"):
        assert (events(folder), rejected(folder), len(all_rows(folder))) == ([(2, "1 2 3")], [], 3)


def test_a_burst_is_sent_on_with_its_beams_place_on_the_sky(program, tmp_path):
    (tmp_path / "beams.csv").write_text("beam,ra,dec\n1,01:00:00,-00:30:00\n2,01:02:00,-00:30:00\n")
    words = ["--positions", tmp_path / "beams.csv", "--trigger", tmp_path / "bursts.jsonl"]
    with listening(program, tmp_path / "out", *words) as port:
        send(port, trigger(2, 1, ra_deg=15, dec_deg=-0.5))
        send(port, f"{STAMP} {STAMP} 0 01 1\n{cand_row(5)}\n")
    places = {t["beam"]: (t["ra_deg"], t["dec_deg"]) for t in lines(tmp_path / "bursts.jsonl")}
    assert places == {1: pytest.approx((15, -0.5)), 2: pytest.approx((15.5, -0.5))}


def test_connections_that_are_left_open_keep_out_no_burst(program, tmp_path):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    with (
        listening(program, tmp_path / "out", "--wait", 0, preexec_fn=few_files) as port,
        contextlib.ExitStack() as idle,
    ):
        for _ in range(100):
            idle.enter_context(socket.create_connection(("127.0.0.1", port), PATIENCE))
        send(port, trigger(1, 1))
        assert wait_for(lambda: events(tmp_path / "out")) == [(1, "1")]


def test_beams_of_very_many_channels_take_bounded_memory(program, tmp_path):
    def peak_mb():
        status = Path("/proc", (tmp_path / "out.pid").read_text(), "status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

    with listening(program, tmp_path / "out", "--wait", 0) as port:
        before = peak_mb()
        send(port, "".join(trigger(beam, beam, channels=1 << 20, channel_mhz=1e-4) for beam in range(1, 101)))
        wait_for(lambda: len(events(tmp_path / "out")) == 100)
        assert peak_mb() - before < 600  # each beam's frequencies take 8 MB

"""People, other programs and pulsars get in the way of `hodr ingest`, and nothing is lost, doubled or misdated."""

import signal
import sqlite3
import struct

import pytest
from receivers import lines
from streams import SET_UP, SETTINGS, check_books, essence, parts, table, times, wait_for

pytest_plugins = ["streams"]


def triggers_in(folder):
    found = []
    for part in parts(folder):
        with sqlite3.connect(part / "run.sqlite") as store:
            found += store.execute("SELECT state, time_s, candidate FROM triggers").fetchall()
    return found


def from_second(sky, first, end=None, late=0):
    """The rest of an observation under a header of its own."""
    header = sky.until(0)
    at = header.index(b"tstart") + 6
    start = struct.pack("<d", 60000 + (first + late) / 86400)
    return header[:at] + start + header[at + 8 :] + sky.until(end or sky.seconds)[len(sky.until(first)) :]


def simulate(command, path, seconds, pulses, *words):
    words = [*SET_UP, "--seconds", seconds, *words]
    command("simulate", "-o", path, *words, *(f"--pulse=time={t},dm={dm},width=0.004,snr={s}" for t, dm, s in pulses))
    return path.read_bytes()


@pytest.mark.parametrize("rotate", [3600, 3])
def test_each_candidate_had_its_trigger_and_each_trigger_gets_its_verdict(ingest, sky, tmp_path, rotate):
    out, both = tmp_path / "out", tmp_path / "both"
    receivers = ["--trigger", tmp_path / "plain", "--trigger", both, "--verdicts", both]
    running = ingest("-", "-o", out, "--rotate", rotate, *receivers)
    running.write(sky.data)
    running.ends()
    sent = lines(tmp_path / "plain")
    assert [line for line in lines(both) if "verdict" not in line] == sent
    verdicts = {line["trigger_id"]: line for line in lines(both) if "verdict" in line}
    assert len(lines(both)) == 2 * len(sent) == 2 * len(verdicts)
    rows = table(out / "candidates.csv")
    confirmed = [(trigger, verdicts[trigger["trigger_id"]]["candidate"]) for trigger in sent]
    confirmed = sorted(((t["time_s"], c["time_s"], c["id"]) for t, c in confirmed if c), key=lambda one: one[2])
    assert [(time, number) for _, time, number in confirmed] == [(float(r["time_s"]), int(r["id"])) for r in rows]
    assert [time for time, _, _ in confirmed] == pytest.approx(sky.times, abs=0.01)
    assert sorted(number for state, _, number in triggers_in(out) if state == "final") == [int(r["id"]) for r in rows]
    assert len(triggers_in(out)) == len(sent)


@pytest.fixture
def wide_pulses(command, tmp_path):
    pulses = [f"--pulse=time={5 + 5 * i},dm={900 + 20 * i},width={0.1 + 0.01 * i},snr=11" for i in range(12)]
    command("simulate", "-o", tmp_path / "wide.fil", *SET_UP, "--seconds", 70, *pulses)
    return (tmp_path / "wide.fil").read_bytes()


def test_a_pulse_whose_first_fit_is_under_the_trigger_snr_is_sent_with_a_later_one(ingest, wide_pulses, tmp_path):
    def run(name, least_snr):
        rules = ["--trigger", tmp_path / f"{name}.jsonl", "--trigger-snr", least_snr]
        running = ingest("-", "-o", tmp_path / name, "--dm-max", 1200, "--width-max", 0.25, *rules)
        running.write(wide_pulses)
        running.ends()
        return {round(trigger["time_s"]): trigger["snr"] for trigger in lines(tmp_path / f"{name}.jsonl")}

    first = run("all", 0)
    final = {round(float(row["time_s"])): float(row["snr"]) for row in table(tmp_path / "all/candidates.csv")}
    low = min(final, key=lambda time: first[time] - final[time])
    least_snr = (first[low] + final[low]) / 2
    assert first[low] < least_snr
    assert run("bright", least_snr).keys() >= {time for time, snr in final.items() if snr >= least_snr}
    with sqlite3.connect(next(iter(parts(tmp_path / "all"))) / "run.sqlite") as store:
        assert store.execute("SELECT count(*) FROM triggers WHERE state = 'final' AND event = 0").fetchone() == (0,)


def test_a_trigger_that_was_kept_back_at_a_kill_is_sent_when_its_fit_passes(ingest, long_sweep, tmp_path):
    out, sent = tmp_path / "out", tmp_path / "sent"
    words = ["-", "-o", out, "--trigger", sent, "--verdicts", sent, "--trigger-snr", 50]
    running = ingest(*words)
    running.write(long_sweep[: len(long_sweep) * 12 // 30])
    wait_for(lambda: stored_until(out) > 10.5)
    running.kill()
    assert lines(sent) == []
    running = ingest(*words)
    running.write(long_sweep)
    running.ends()
    assert [state for state, _, _ in triggers_in(out)] == ["recovered"]
    assert times(lines(sent)) == pytest.approx([8], abs=0.02)
    assert times(table(out / "candidates.csv")) == pytest.approx([8], abs=0.02)


@pytest.fixture
def long_sweep(command, tmp_path):
    """30 s of 400-800 MHz, with a burst whose sweep lasts from 8 s to 14.8 s."""
    set_up = ["--channels", 256, "--fch1", 799.21875, "--foff", -1.5625, "--tsamp", 0.004, "--seconds", 30]
    command("simulate", "-o", tmp_path / "long.fil", *set_up, "--pulse=time=8,dm=350,width=0.02,snr=60")
    return (tmp_path / "long.fil").read_bytes()


@pytest.mark.parametrize(("least_snr", "kinds"), [(0, [True, False]), (50, [False])])
def test_a_long_sweep_triggers_early_and_again_when_it_ends(ingest, long_sweep, tmp_path, least_snr, kinds):
    out, sent = tmp_path / "out", tmp_path / "sent"
    receivers = ["--trigger", sent, "--verdicts", sent, "--trigger", f"voevent:{tmp_path / 'events'}"]
    running = ingest("-", "-o", out, "--trigger-snr", least_snr, *receivers)
    running.write(long_sweep)
    running.ends()
    *triggers, verdict = lines(sent)
    assert [trigger["early"] for trigger in triggers] == kinds
    assert {trigger["trigger_id"] for trigger in triggers} == {verdict["trigger_id"]}
    assert verdict["candidate"]["snr"] == triggers[-1]["snr"]
    assert [state for state, _, _ in triggers_in(out)] == ["early", "final"]
    assert len(list((tmp_path / "events").iterdir())) == 1
    (cut,) = (out / "cuts").iterdir()
    assert cut.stat().st_size > 6.8 / 0.004 * 256


def test_an_early_trigger_outlives_a_kill_and_is_not_sent_again(ingest, long_sweep, tmp_path):
    out, sent = tmp_path / "out", tmp_path / "sent"
    running = ingest("-", "-o", out, "--trigger", sent)
    running.write(long_sweep[: len(long_sweep) * 12 // 30])
    wait_for(lambda: lines(sent) and stored_until(out) > 10.5)
    running.kill()
    running = ingest("-", "-o", out, "--trigger", sent)
    running.write(long_sweep)
    running.ends()
    assert [trigger["early"] for trigger in lines(sent)] == [True]
    assert times(table(out / "candidates.csv")) == pytest.approx([8], abs=0.02)


def test_the_real_burst_comes_from_a_pipe_as_from_its_file(command, recording, tmp_path, device):
    path = recording("your/28.fil")
    command("search", path, "-o", tmp_path / "file", "--device", device)
    with path.open("rb") as data:
        command("ingest", "-", "-o", tmp_path / "out", "--device", device, "--trigger", tmp_path / "sent", stdin=data)
    (row,) = table(tmp_path / "out/candidates.csv")
    assert essence([row]) == essence(table(tmp_path / "file/candidates.csv"))
    assert [trigger["dm"] for trigger in lines(tmp_path / "sent")] == pytest.approx([float(row["dm"])], abs=3)


@pytest.mark.parametrize("rotate", [3600, 7])
@pytest.mark.parametrize("again", [False, True], ids=["another observation", "the same again"])
def test_what_was_sent_before_a_kill_is_in_the_tables(ingest, sky, other_sky, tmp_path, again, rotate):
    out, sent = tmp_path / "out", tmp_path / "sent"
    words = ["-", "-o", out, "--trigger", sent, "--rotate", rotate]
    running = ingest(*words)
    running.write(sky.until(44))
    wait_for(lambda: len(lines(sent)) == 8)
    wait_for(lambda: stored_until(out) > 42.5)
    running.kill()
    assert len(table(out / "candidates.csv")) < 8
    running = ingest(*words)
    running.write((sky if again else other_sky).data)
    running.ends()
    wanted = sky.times if again else sky.times[:8] + other_sky.times
    assert times(table(out / "candidates.csv")) == pytest.approx(wanted, abs=0.01)
    assert times(lines(sent)) == pytest.approx(wanted, abs=0.01)
    assert "recovered" in {state for state, _, _ in triggers_in(out)}
    totals = check_books(out, 60 if again else 87)
    assert totals["lost_s"] == pytest.approx(0 if again else 75 - 43.25, abs=1e-5 if again else 0.75)


def stored_until(folder):
    """How far the growing stores have come, read without their locks."""
    ends = [0]
    for path in (folder / ".live").glob("*.sqlite"):
        try:
            with sqlite3.connect(f"file:{path}?immutable=1", uri=True) as store:
                ends += [samples * tsamp for samples, tsamp in store.execute("SELECT samples, tsamp FROM header")]
        except sqlite3.Error:
            continue
    return max(ends)


@pytest.mark.parametrize("in_one_transfer", [True, False])
def test_observations_that_follow_on_are_searched_as_one(ingest, telescope, sky, tmp_path, in_one_transfer):
    out = tmp_path / "out"
    pieces = [sky.until(14.08), from_second(sky, 14.08, 33.048), from_second(sky, 33.048)]
    running = ingest(telescope.name, "-o", out, "--observations", 3, "--trigger", tmp_path / "sent")
    for data in [b"".join(pieces)] if in_one_transfer else pieces:
        telescope.send(data)
    running.ends()
    assert essence(table(out / "candidates.csv")) == sky.found
    assert len(lines(tmp_path / "sent")) == len(sky.times)
    check_books(out, sky.seconds)


def test_a_restart_knows_an_observation_that_was_joined_and_a_gap_is_not_joined(ingest, sky, tmp_path):
    out = tmp_path / "out"
    for data in (sky.until(16) + from_second(sky, 16, 30), from_second(sky, 16, 50) + from_second(sky, 50, late=0.001)):
        running = ingest("-", "-o", out)
        running.write(data)
        running.ends()
    found = [(float(row["mjd"]) - 60000) * 86400 for row in table(out / "candidates.csv")]
    assert found == pytest.approx(sky.times, abs=0.01)
    assert check_books(out, 60.001)["lost_s"] == pytest.approx(0.001, abs=1e-5)


def test_grouping_rotated_runs_again_gives_each_pulse_once(ingest, command, tmp_path):
    at = [3.9995, 8.0005, 11.998, 16.002, 20]
    running = ingest("-", "-o", tmp_path / "out", "--rotate", 4)
    running.write(simulate(command, tmp_path / "a.fil", 23, [(time, 300, 60) for time in at]))
    running.ends()
    for change in (["--group", "dbscan"], ["--group-time", 2], ["--threshold", 10]):
        command("replay", tmp_path / "out", "-o", tmp_path / "again", "--overwrite", *change)
        assert times(table(tmp_path / "again/candidates.csv")) == pytest.approx(at, abs=0.004)


@pytest.mark.parametrize("same", [False, True], ids=["another", "a longer copy"])
def test_a_file_is_written_over_the_one_that_is_followed(ingest, sky, tmp_path, same):
    out, path = tmp_path / "out", tmp_path / "now.fil"
    path.write_bytes(sky.until(16))
    running = ingest(path, "-o", out, "--metrics", 0)
    running.says("waiting for it to grow")
    running.process.send_signal(signal.SIGSTOP)
    path.write_bytes(sky.data if same else from_second(sky, 24))
    running.process.send_signal(signal.SIGCONT)
    wanted = [at for at in sky.times if same or not 16 < at < 24]
    wait_for(lambda: running.metric("alerts_total") >= len(wanted) - 1)
    running.stop()
    found = [(float(row["mjd"]) - 60000) * 86400 for row in table(out / "candidates.csv")]
    assert found == pytest.approx(wanted, abs=0.01)


@pytest.mark.parametrize("how", ["renamed", "in place", "spreadsheet"])
def test_an_editor_saves_the_tables_as_they_were_a_while_ago(ingest, sky, other_sky, tmp_path, how):
    out = tmp_path / "out"
    running = ingest("-", "-o", out, "--rotate", 10)
    running.write(sky.until(36))
    wait_for(lambda: parts(out))
    opened = {path: path.read_bytes() for path in (out / "candidates.csv", out / "ledger.csv")}
    running.write(sky.data[len(sky.until(36)) :] + other_sky.until(1))
    wait_for(lambda: len(parts(out)) == 6)
    for path, text in opened.items():
        if how == "spreadsheet":
            path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
            continue
        if how == "renamed":
            path.unlink()
        path.write_bytes(text.rstrip(b"\n"))
    running.write(other_sky.data[len(other_sky.until(1)) :])
    running.ends()
    assert essence(table(out / "candidates.csv")) == sky.found + other_sky.found
    check_books(out, 87)


def test_a_typo_in_the_catalogue_stops_nothing(ingest, command, tmp_path):
    out, catalogue = tmp_path / "out", tmp_path / "known.csv"
    catalogue.write_text("name,ra,dec,dm\nA,80,10,300\n")
    days = [
        simulate(command, tmp_path / f"{day}.fil", 4, [(2, 300, 25)], "--ra", 80, "--dec", 10, "--mjd", 60000 + day)
        for day in range(2)
    ]
    running = ingest("-", "-o", out, "--catalogue", catalogue)
    running.write(days[0])
    running.says("began at")
    catalogue.write_text("name,ra,dec,dm\nA,80,10,3OO\n")
    running.write(days[1])
    running.ends()
    running.says("the catalogue stays as it was")
    assert [row["known"] for row in table(out / "candidates.csv")] == ["A", "A"]
    check_books(out, 86404)


def test_a_burst_gets_its_trigger_cut_and_row_when_a_pulsar_has_used_up_every_limit(ingest, command, tmp_path):
    out = tmp_path / "out"
    pulsar = [(0.5 + 0.1 * turn, 60, 25) for turn in range(290)]
    running = ingest("-", "-o", out, "--cut-space", 4e-4, "--trigger", tmp_path / "sent", report=True)
    running.write(simulate(command, tmp_path / "a.fil", 30, [*pulsar, (27.25, 350, 14)]))
    running.ends()
    assert 40 <= len(lines(tmp_path / "sent")) <= 60
    assert sum(trigger["dm"] > 300 for trigger in lines(tmp_path / "sent")) == 1
    assert 5 < len(list(out.glob("cuts/*"))) < 30
    assert len(list(out.glob("cuts/*_dm3[45]?.?.fil"))) == 1
    with sqlite3.connect(parts(out)[0] / "run.sqlite") as store:
        pictured = [dm for (dm,) in store.execute("SELECT dm FROM candidates JOIN cutouts USING (event)")]
    assert 30 <= len(pictured) < 60
    assert max(pictured) > 300
    assert (parts(out)[0] / "report.html").exists()
    assert "have no pictures" in command("plot", out, "-o", tmp_path / "plots", "--best", 8, "--dpi", 50).stderr
    command("replay", out, "-o", tmp_path / "again", "--threshold", 10)
    for folder in (out, tmp_path / "again"):
        assert len(table(folder / "candidates.csv")) == 291


def test_many_beams_send_every_trigger_so_that_coincidence_can_judge_them(ingest, command, tmp_path):
    beams = [tmp_path / f"{beam}.fil" for beam in range(5)]
    for beam, path in enumerate(beams):
        storm = [(1 + 0.4 * i, 50 + 37 * i % 300, 15 + (7 * i + 3 * beam) % 11) for i in range(70)]
        simulate(command, path, 30, storm, "--beam", beam + 1, "--seed", beam + 1)
    for limit in ([], ["--trigger-rate", 60]):
        out = tmp_path / f"out{len(limit)}"
        ingest(*beams, "-o", out, "--idle", 0.2, "--cut-space", 0, "--trigger", out / "sent.jsonl", *limit).ends()
        command("coincide", out / "sent.jsonl", "-o", out / "events")
        assert (len(lines(out / "sent.jsonl")) == 5 * 70) == (not limit)
    assert table(tmp_path / "out0/events/events.csv") == []
    assert table(tmp_path / "out2/events/events.csv")


def test_the_health_check_fails_before_the_disk_or_the_cuts_folder_is_full(ingest, sky, tmp_path):
    for name, words in {"disk": ["--min-free", 1e9], "cuts": ["--cut-space", 1e-6]}.items():
        running = ingest("-", "-o", tmp_path / name, "--metrics", 0, *words)
        running.write(sky.until(8))
        wait_for(lambda: f"{name}: " in running.get("/health")[1])  # noqa: B023
        assert running.metric("disk_free_bytes") > 0
        running.ends()
        assert len(table(tmp_path / name / "candidates.csv")) == 2
    assert not (tmp_path / "disk/cuts").exists()


def test_the_plan_of_a_stream_gives_a_beams_memory(command, sky):
    def figures(*words):
        said = command("plan", "--stream", sky.path, *SETTINGS, *words).stdout
        beam = said.split("one live beam")[1].split()
        return int(beam[0]), int(beam[5]), int(said.split("beams that fit")[1].split()[0].rstrip(":"))

    on_cpu, on_gpu = figures(), figures("--device", "cuda")
    assert on_cpu[0] == 0 < on_gpu[0]
    assert on_cpu[1] > on_gpu[1]
    said = command("plan", "--stream", sky.path, "--dm-max", 20000, "--device", "cuda").stdout
    alone, crowded = (int(said.split(label)[1].split()[0]) for label in ("one live beam", "among many"))
    assert crowded < alone
    assert on_cpu[2] > figures("--dm-max", 20000, "--width-max", 1)[2] > 0

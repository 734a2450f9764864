"""hodr submit under a real Slurm, which the test starts with one node on loopback, and stops."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from surveys import QUICK, observe, observe_many, rows, summary, wait_for

CONFIG = """ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge.socket,cred_expire=10
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
MailProg=/bin/true
MessageTimeout=60
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=node Default=YES
"""
NAMES = ["a blank.fil", 'it\'s "quoted".fil', "$(touch oops) `touch oops`;*.fil", "-n %41\nEND\n.fil", "\udce9.fil"]


def ask(*words):
    return subprocess.run(words, capture_output=True, text=True, check=False).stdout


@pytest.fixture
def slurm(monkeypatch):
    monkeypatch.setenv("PATH", os.environ["PATH"] + ":/usr/sbin")
    if not all(shutil.which(name) for name in ["munged", "slurmctld", "slurmd", "sbatch"]):
        pytest.skip("Slurm is not installed")
    host = socket.gethostname()
    # Slurm's daemons listen either on every address, or on that of the host's name.
    if not socket.gethostbyname(host).startswith("127.0.0.1"):
        pytest.skip(f"{host} is not a name of 127.0.0.1")
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
            ports = [one.getsockname()[1], two.getsockname()[1]]
        values = {"host": host.split(".")[0], "ports": ports, "user": getpass.getuser(), "home": home}
        (home / "slurm.conf").write_text(CONFIG.format(**values))
        (home / "key").touch(0o600)
        (home / "key").write_bytes(os.urandom(128))
        for name in [name for name in os.environ if name.startswith(("SLURM_", "SBATCH_", "SQUEUE_", "SCANCEL_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("SLURM_CONF", str(home / "slurm.conf"))

        def start(*words):
            daemon = stack.enter_context(subprocess.Popen(words, cwd=home))
            stack.callback(daemon.terminate)
            return daemon

        files = [f"--{kind}-file={home}/{kind}" for kind in ["key", "pid", "seed"]]
        daemons = [start("munged", "--foreground", "--force", f"--socket={home}/munge.socket", *files)]
        wait_for(lambda: (home / "munge.socket").exists() or daemons[0].poll() is not None, "munged")
        daemons += [start("slurmctld", "-D"), start("slurmd", "-D", "-N", "node")]

        def is_up():
            assert all(daemon.poll() is None for daemon in daemons)
            return "idle\n" in ask("sinfo", "--noheader", "--format=%T")

        wait_for(is_up, "the node")
        yield
        ask("scancel", "--me")
        wait_for(lambda: not ask("squeue", "--noheader"), "the end of the jobs")


def test_a_survey_with_a_requeued_task_gives_the_table_of_one_process(command, slurm, tmp_path, monkeypatch):
    here = tmp_path / 'it\'s a "place"'
    here.mkdir()
    monkeypatch.chdir(here)
    observe_many("data", 192)
    for i, name in enumerate(NAMES):
        observe(f"data/{name}", [(1, 100, 20, 3)], seed=i)
    observe("data/long.fil", [(t, 150, 20, 3) for t in range(75, 3600, 75)], seconds=3600)
    Path("data/text.fil").write_text("not data")
    Path("data/cut.fil").write_bytes(Path("data/beam000.fil").read_bytes()[:50])
    options = {"errors": "replace"}
    command("search", "data", "-o", "alone", *QUICK, status=1, **options)

    out = Path("the $results")
    submit = ["submit", "data", "-o", out, "--tasks", "8", "--threads", "1", *QUICK]
    array, merge = command(*submit, "--sbatch-merge=--hold", **options).stdout.strip().split(",")
    assert "still at work" in command(*submit, status=1, **options).stderr
    log = out / "hodr-slurm/task-0.log"
    wait_for(lambda: log.exists() and b"accepted" in log.read_bytes(), "the first task")
    subprocess.run(["scontrol", "requeue", f"{array}_0"], check=True)
    subprocess.run(["scontrol", "release", merge], check=True)
    wait_for(lambda: not ask("squeue", "--noheader", f"--jobs={array},{merge}"), "the merge")

    assert "Restarts=1" in ask("scontrol", "show", "job", f"{array}_0")
    assert "ExitCode=1:0" in ask("scontrol", "show", "job", merge)
    assert summary(out)["failed"] == summary("alone")["failed"]
    assert [entry["file"] for entry in summary(out)["failed"]] == ["data/cut.fil", "data/text.fil"]
    assert (out / "hodr-slurm/parts").is_dir()
    assert "beam191.fil" in (out / "report.html").read_text(errors="replace")
    assert not list(tmp_path.rglob("oops"))
    assert len(rows(out)) == 192 + len(NAMES) + 47
    for ours, alone in zip(rows(out), rows("alone"), strict=True):
        if ours["file"] == "data/long.fil":
            assert (ours["id"], ours["sample"], ours["repeater"]) == (alone["id"], alone["sample"], alone["repeater"])
            assert float(ours["snr"]) == pytest.approx(float(alone["snr"]), rel=0.005)
        else:
            assert ours == alone

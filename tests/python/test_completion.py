import re
import shutil
import subprocess

import pytest

BASH = (
    'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _hodr hodr "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
)
FISH = "source $argv[1]; complete --do-complete (string join -- ' ' $argv[2..]) | cut -f1"


def script_for(command, shell, folder):
    if shutil.which(shell) is None:
        pytest.skip(f"{shell} is not installed")
    path = folder / "script"
    path.write_text(command("completion", shell).stdout)
    return path


@pytest.mark.parametrize(("shell", "code"), [("bash", BASH), ("fish", FISH)], ids=["bash", "fish"])
def test_commands_options_and_choices_are_completed(command, tmp_path, shell, code):
    script = script_for(command, shell, tmp_path)

    def complete(*words):
        return set(subprocess.check_output([shell, "-c", code, script, "hodr", *words], text=True).split())

    assert complete("") >= set(re.findall(r"^  ([a-z]+) ", command("--help").stdout, re.MULTILINE)) > {"search"}
    assert complete("sim") == {"simulate"}
    assert complete("search", "a.fil", "--dm-m") == {"--dm-min", "--dm-max"}
    assert complete("search", "--device", "c") == {"cpu", "cuda"}
    assert complete("completion", "") == {"bash", "zsh", "fish"}


def test_zsh_takes_its_script(command, tmp_path):
    script = script_for(command, "zsh", tmp_path)
    code = 'compdef() { :; }; _arguments() { print -rl -- "$@"; }; source $0; words=(hodr search -); CURRENT=3; _hodr'
    listed = subprocess.check_output(["zsh", "-fc", code, script], text=True)
    assert re.search(r"^\*--device=\[.+\]:value:\(auto cpu cuda\)$", listed, re.MULTILINE)


def test_another_shell_is_refused(command):
    assert "bash, zsh or fish" in command("completion", "csh", status=2).stderr

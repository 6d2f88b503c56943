import os
import subprocess
import sys

from tests.support.command_line import tensorlet


def test_completion_is_installed_once(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "my data"))
    monkeypatch.setenv("SHELL", "/bin/zsh")
    (tmp_path / ".zshrc").write_text("alias l=ls")
    for _ in range(2):
        assert tensorlet("--install-completion").status == 0
    script = tmp_path / "my data/tensorlet/completion.zsh"
    assert (tmp_path / ".zshrc").read_text() == f"alias l=ls\nsource '{script}'\n"
    assert "_TENSORLET_COMPLETE" in script.read_text()


def test_another_shell_is_named(monkeypatch):
    monkeypatch.setenv("SHELL", "/bin/tcsh")
    assert "'tcsh'" in tensorlet("--install-completion").error


def test_the_shell_can_complete_commands():
    asked = {
        "_TENSORLET_COMPLETE": "bash_complete",
        "COMP_WORDS": "tensorlet pro",
        "COMP_CWORD": "1",
    }
    found = subprocess.check_output([sys.executable, "-m", "tensorlet"], env=os.environ | asked)
    assert found.split() == [b"plain,profile"]

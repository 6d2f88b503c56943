import runpy
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "label_image.py"


def run_example(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [EXAMPLE.name, *arguments])
    runpy.run_path(str(EXAMPLE), run_name="__main__")


def test_it_reads_the_digit(monkeypatch, capsys):
    run_example(monkeypatch)
    assert "eight.png shows 8" in capsys.readouterr().out


def test_it_names_a_file_that_is_no_image(monkeypatch):
    with pytest.raises(SystemExit, match=r"cannot label .*label_image\.py"):
        run_example(monkeypatch, str(EXAMPLE))

"""A new job scores a CSV file while it surveys it."""

import json

import pytest

from tensorlet.batch import job
from tensorlet.batch.folder import OutputFolder
from tensorlet.batch.sources import lines
from tests.support.batch import faults, results, run_batch, write_line

WIDENING = {
    "nothing": "x;id\n1.5;1\n2.5;2\nbad;3\n4.5;4\n",
    "a type": "x;id\n1;1\nbad;2\n3;3\n4;007\n",
    "the decimal mark": "x;id\n1,500;1\n2,250;2\n3,5;3\n4,5;4\n",
}


@pytest.fixture
def openings(monkeypatch):
    opened, blocks_of = [], lines._blocks_of
    monkeypatch.setattr(lines, "_blocks_of", lambda *x: opened.append(x[0]) or blocks_of(*x))
    return opened


def arguments(folder, source, out):
    model = folder / "m.pb"
    model = model if model.exists() else write_line(model)
    return model, folder / source, folder / out, "-o", "y", "--part-rows", 2


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("change", WIDENING)
@pytest.mark.parametrize("stops_after", [None, 1, 2])
def test_the_folder_ends_as_that_of_two_passes(
    tmp_path, monkeypatch, openings, change, stops_after
):
    (tmp_path / "a.csv").write_text(WIDENING[change])
    store, stored = OutputFolder.store, []

    def interrupted(folder, *rest):
        store(folder, *rest)
        stored.append(rest)
        if len(stored) == stops_after:
            raise KeyboardInterrupt

    monkeypatch.setattr(OutputFolder, "store", interrupted)
    if stops_after:
        assert run_batch(*arguments(tmp_path, "a.csv", "out"))
    assert run_batch(*arguments(tmp_path, "a.csv", "out")) == 0
    assert stops_after or len(openings) == (1 if change == "nothing" else 2)
    assert len(stored) == (2 if change == "nothing" else 3)

    monkeypatch.setattr(OutputFolder, "has_job", lambda _: True)
    monkeypatch.setattr(OutputFolder, "settle", lambda *_: None)
    assert run_batch(*arguments(tmp_path, "a.csv", "twice")) == 0
    assert contents(tmp_path / "out") == contents(tmp_path / "twice")


def test_each_file_of_a_folder_is_read_once(tmp_path, openings, capsys):
    for year, rows in (2020, "1\nbad\n3\n"), (2021, "4\n"):
        (tmp_path / f"in/year={year}").mkdir(parents=True)
        (tmp_path / f"in/year={year}/a.csv").write_text("x\n" + rows)
    assert run_batch(*arguments(tmp_path, "in", "out")) == 0
    assert len(openings) == 2
    assert results(tmp_path / "out") == {"x": [1, 3, 4], "year": [2020, 2020, 2021], "y": [3, 7, 9]}
    assert [fault["line"] for fault in faults(tmp_path / "out")] == [3]
    notes = capsys.readouterr().err
    assert notes.count("line 3") == 1
    assert "earlier" not in notes


def test_a_slow_model_waits_for_the_survey(tmp_path, monkeypatch, openings):
    monkeypatch.setattr(job, "_SECONDS_AT_STAKE", -1e9)
    (tmp_path / "a.csv").write_text(WIDENING["nothing"])
    assert run_batch(*arguments(tmp_path, "a.csv", "out")) == 0
    assert len(openings) == 2
    assert results(tmp_path / "out")["y"] == [4, 6, 10]
    assert "guessed types" not in json.loads((tmp_path / "out/_job.json").read_text())


def test_a_refused_input_leaves_nothing_in_the_way(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text("x\n1\n")
    (tmp_path / "in/b.csv").write_text("other\n2\n")
    assert run_batch(*arguments(tmp_path, "in", "out")) == 1
    (tmp_path / "in/b.csv").write_text("x\n2\n")
    assert run_batch(*arguments(tmp_path, "in", "out")) == 0
    assert results(tmp_path / "out")["y"] == [3, 5]

import itertools
from pathlib import Path

import numpy as np
import pytest

from tensorlet.batch.folder import OutputFolder
from tests.support import tfjs
from tests.support.batch import faults, results, run_batch, write_line

CONTENT = "x\n0\nbad\n2\n3\nbad\nbad\n6\n"


def test_a_job_may_stop_at_any_write(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text(CONTENT)
    model, rename = write_line(tmp_path / "m.pb"), Path.replace
    for allowed in itertools.count():
        out, renames = tmp_path / f"out{allowed}", itertools.count()

        def interrupted(path, target, allowed=allowed, renames=renames):
            assert path.name.startswith("_")
            if next(renames) == allowed:
                raise KeyboardInterrupt
            return rename(path, target)

        arguments = [model, tmp_path / "a.csv", out, "-o", "y", "--part-rows", 2]
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", interrupted)
            status = run_batch(*arguments)
        earlier = {path: path.stat().st_mtime_ns for path in out.glob("part-*")}
        assert run_batch(*arguments) == 0
        assert results(out)["y"] == [1, 5, 7, 13]
        assert [fault["line"] for fault in faults(out)] == [3, 6, 7]
        assert earlier == {path: path.stat().st_mtime_ns for path in earlier}
        if status == 0:
            break
    assert allowed > 6


def test_another_job_is_not_mixed_in(tmp_path, capsys):
    (tmp_path / "a.csv").write_text(CONTENT)
    arguments = [write_line(tmp_path / "m.pb"), tmp_path / "a.csv", tmp_path / "out", "-o", "y"]
    assert run_batch(*arguments, "--part-rows", 1) == 0
    (tmp_path / "a.csv").write_text("x\n5\n")
    assert run_batch(*arguments) == 1
    assert "differs in its input" in capsys.readouterr().err
    assert run_batch(*arguments, "--overwrite") == 0
    assert (results(tmp_path / "out")["y"], faults(tmp_path / "out")) == ([11], [])


def test_a_changed_shard_makes_another_model(tmp_path, capsys):
    nodes = [
        tfjs.placeholder("x", [-1, 1]),
        tfjs.const("w"),
        tfjs.node("y", "Mul", "x", "w", T={"type": "DT_FLOAT"}),
    ]
    model = tfjs.write(tmp_path / "m", *tfjs.graph(nodes, [tfjs.weight("w", np.float32([2]))]))
    (tmp_path / "a.csv").write_text(CONTENT)
    assert run_batch(model, tmp_path / "a.csv", tmp_path / "out") == 0
    model.with_name("shard0.bin").write_bytes(np.float32(3).tobytes())
    assert run_batch(model, tmp_path / "a.csv", tmp_path / "out") == 1
    assert "differs in its model" in capsys.readouterr().err


def test_other_files_are_never_touched(tmp_path):
    (tmp_path / "a.csv").write_text(CONTENT)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/part-000000.parquet").write_text("someone's")
    model = write_line(tmp_path / "m.pb")
    assert run_batch(model, tmp_path / "a.csv", tmp_path / "out", "--overwrite") == 1
    assert (tmp_path / "out/part-000000.parquet").read_text() == "someone's"


def test_the_output_may_lie_inside_the_input(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text("x\n1\n")
    (tmp_path / "in/b.csv").write_text("note;x\nn;2\n")
    arguments = [write_line(tmp_path / "m.pb"), tmp_path / "in", tmp_path / "in/out", "-o", "y"]
    assert run_batch(*arguments) == run_batch(*arguments) == 0
    assert results(tmp_path / "in/out") == {"x": [1, 2], "note": [None, "n"], "y": [3, 5]}


@pytest.mark.parametrize("way", ["out/part-000000.parquet", "link.parquet", "links"])
def test_an_input_in_the_output_folder_is_never_deleted(score, tmp_path, capsys, way):
    earlier = score("a.csv", "x\n1\n")
    (tmp_path / "links").mkdir()
    for link in "link.parquet", "links/a.parquet":
        (tmp_path / link).symlink_to(tmp_path / "out/part-000000.parquet")
    assert run_batch(tmp_path / "line.pb", tmp_path / way, tmp_path / "out", "--overwrite") == 1
    assert "cannot write to that folder" in capsys.readouterr().err
    assert results(tmp_path / "out") == earlier


@pytest.mark.parametrize("content", ["x\n77\n77\n77\n", "x\n", None])
@pytest.mark.parametrize("name", ["a.csv", "b.csv"])
def test_an_input_that_changes_is_an_error(tmp_path, monkeypatch, capsys, name, content):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text("x\n1\n")
    (tmp_path / "in/b.csv").write_text("x\n1\n1\n")
    store, changed = OutputFolder.store, tmp_path / "in" / name

    def store_and_change(folder, *arguments):
        store(folder, *arguments)
        changed.unlink(missing_ok=True) if content is None else changed.write_text(content)

    monkeypatch.setattr(OutputFolder, "store", store_and_change)
    assert run_batch(write_line(tmp_path / "m.pb"), tmp_path / "in", tmp_path / "out") == 1
    assert f"{name} has changed since the job began" in capsys.readouterr().err
    assert set(results(tmp_path / "out")["x"]) == {1}
    assert not (tmp_path / "out/_SUCCESS").exists()

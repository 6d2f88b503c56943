import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.batch import faults, run_batch, write_line
from tests.support.serving import write_model


@pytest.mark.parametrize(
    ("shape", "x", "y"),
    [
        ([None], [1, 2], [3, 5]),
        ([None, 1], [1, 2], [3, 5]),
        ([1, 1], [[1], [2]], [3, 5]),
        ([], [1, 2], [3, 5]),
        (None, [[1, 2], [3, 4]], [[3, 5], [7, 9]]),
        ([2], [[1, 2], [3, 4]], [[3, 5], [7, 9]]),
        ([None, 2, 2], [[1, 2, 3, 4]], [[[3, 5], [7, 9]]]),
        ([None, None], [[1], [1, 2], [3], []], [[3], [3, 5], [7], []]),
        ([None, 2], ["[1, 2]"], [[3, 5]]),
    ],
)
def test_rows_take_the_inputs_shape(score, tmp_path, shape, x, y):
    pq.write_table(pa.table({"x": x}), tmp_path / "a.parquet")
    model = [write_line(tmp_path / "m.pb", shape), "-o", "y"]
    assert score("a.parquet", model=model) == {"x": x, "y": y}


def test_rows_are_not_folded_across_their_axes(tmp_path):
    pq.write_table(pa.table({"x": [[[1, 2, 3], [4, 5, 6]]]}), tmp_path / "a.parquet")
    model = write_line(tmp_path / "m.pb", [None, 3, 2])
    assert run_batch(model, tmp_path / "a.parquet", tmp_path / "out") == 1
    assert "rows of shape [2,3]" in faults(tmp_path / "out")[0]["error"]


def test_the_row_that_the_model_refuses_is_found(score, tmp_path):
    ids = [0, 1, 2, 9, 0, None, 2]
    pq.write_table(pa.table({"x": [2.0] * 7, "ids": ids}), tmp_path / "a.parquet")
    table = score("a.parquet", model=[write_model(tmp_path / "model"), "-s", "two"])
    assert (table["picked"], table["y"]) == ([10, 20, 30, 10, 30], [3] * 5)
    assert [fault["row"] for fault in faults(tmp_path / "out")] == [4, 6]


def test_an_output_without_rows_is_computed_row_by_row(score, tmp_path):
    table = score("a.csv", "x\n1\n2\n", model=[write_model(tmp_path / "model"), "-s", "total"])
    assert table["total"] == [1, 2]


def test_columns_are_joined_and_never_overwritten(score, tmp_path):
    model = [write_line(tmp_path / "m.pb", [None, 2]), "-o", "y"]
    table = score("a.csv", "a,B,y\n1,2,label\n", "--column", "x=b,a", model=model)
    assert table == {"a": [1], "B": [2], "y": ["label"], "y_output": [[5, 3]]}


def test_a_missing_column_is_named(tmp_path, capsys):
    pq.write_table(pa.table({"z": [1]}), tmp_path / "a.parquet")
    assert run_batch(write_line(tmp_path / "m.pb"), tmp_path / "a.parquet", tmp_path / "out") == 1
    assert "Its columns are 'z'" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("csv", 'id,x,y\n1.10,"[0.1,1]","[1.2, 3.0]"\n'),
        ("jsonl", '{"id": 1.1, "x": "[0.1,1]", "y": [1.2, 3.0]}\n'),
    ],
)
def test_text_formats(tmp_path, kind, expected):
    (tmp_path / "a.csv").write_text('id,x\n1.10,"[0.1,1]"\n')
    model = write_line(tmp_path / "m.pb", [None, 2])
    assert run_batch(model, tmp_path / "a.csv", tmp_path / "out", "-o", "y", "--format", kind) == 0
    assert (tmp_path / f"out/part-000000.{kind}").read_text() == expected

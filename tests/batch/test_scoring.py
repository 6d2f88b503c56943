import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorlet as tl
from tests.support.batch import faults, results, run_batch, write_line
from tests.support.command_line import lite_echo_model
from tests.support.model_files import DIGITS, output, write_graph
from tests.support.serving import write_model, write_running_sum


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
        ([None, 2], ["[1, 2]", "[ 1.  -2.e+00]", "[True, False]"], [[3, 5], [3, -3], [3, 1]]),
        ([None, 2, 2], ["[[1 2]\n [3 4]]"], [[[3, 5], [7, 9]]]),
        ([2, 2], [[[1, 2], [3, 4]]], [[[3, 5], [7, 9]]]),
        ([2, 2], [[1, 2], [3, 4], [5, 6]], [[3, 5], [7, 9], [11, 13]]),
        ([4, 1], [1, 2, 3, 4, 5], [3, 5, 7, 9, 11]),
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
        ("jsonl", '{"id": "1.10", "x": "[0.1,1]", "y": [1.2, 3.0]}\n'),
    ],
)
def test_text_formats(tmp_path, kind, expected):
    (tmp_path / "a.csv").write_text('id,x\n1.10,"[0.1,1]"\n')
    model = write_line(tmp_path / "m.pb", [None, 2])
    assert run_batch(model, tmp_path / "a.csv", tmp_path / "out", "-o", "y", "--format", kind) == 0
    assert (tmp_path / f"out/part-000000.{kind}").read_text() == expected


@pytest.mark.parametrize(("cell", "cause"), [("[1. ... 2.]", "cut short"), ("[1,5 2,5]", "JSON")])
def test_a_printed_list_in_doubt_is_a_bad_row(tmp_path, cell, cause):
    pq.write_table(pa.table({"x": [cell]}), tmp_path / "a.parquet")
    model = write_line(tmp_path / "m.pb", [None, None])
    assert run_batch(model, tmp_path / "a.parquet", tmp_path / "out") == 1
    assert cause in faults(tmp_path / "out")[0]["error"]


def test_whole_rows_fill_an_open_first_axis(score, tmp_path):
    graph = tl.Graph()
    tl.reduce_sum(graph.placeholder(tl.float32, [None], name="x"), name="y")
    model = write_graph(tmp_path / "m.pb", graph)
    pq.write_table(pa.table({"x": [[1, 2], [3, 4], [1, 2, 3]]}), tmp_path / "a.parquet")
    assert run_batch(model, tmp_path / "a.parquet", tmp_path / "refused") == 1
    assert "--whole-rows" in faults(tmp_path / "refused")[0]["error"]
    assert score("a.parquet", model=[model, "-o", "y", "--whole-rows"])["y"] == [3, 7, 6]


def test_an_inner_tensor_takes_a_column(score, tmp_path):
    graph = tl.Graph()
    inner = tl.multiply(graph.placeholder(tl.float32, [None], name="unused"), 2, name="inner")
    tl.add(inner, 1, name="y")
    model = [write_graph(tmp_path / "m.pb", graph), "-o", "y", "-i", "inner", "--column", "inner=x"]
    pq.write_table(pa.table({"x": [1, 2]}), tmp_path / "a.parquet")
    assert score("a.parquet", model=model)["y"] == [2, 3]


def test_a_decoder_with_no_declared_shape_takes_one_file_at_a_time(score, tmp_path):
    graph = tl.Graph()
    tl.shape(tl.raw_ops.DecodePng(graph.placeholder(tl.string, name="file"), channels=1), name="y")
    pq.write_table(pa.table({"file": [(DIGITS / "eight.png").read_bytes()] * 2}), tmp_path / "a.pq")
    model = [write_graph(tmp_path / "m.pb", graph), "-o", "y"]
    assert score("a.pq", model=model)["y"] == [[28, 28, 1]] * 2


def test_images_go_as_base64_to_a_model_that_decodes_it(score, tmp_path):
    graph = tl.Graph()
    contents = tl.io.decode_base64(graph.placeholder(tl.string, [], name="file"))
    tl.shape(tl.raw_ops.DecodePng(contents, channels=1), name="y")
    (tmp_path / "a.png").write_bytes((DIGITS / "eight.png").read_bytes())
    model = [write_graph(tmp_path / "m.pb", graph), "-o", "y"]
    assert score("a.png", model=model)["y"] == [[28, 28, 1]]


def test_max_memory_refuses_only_the_rows_that_pass_it(score, tmp_path):
    graph = tl.Graph()
    lengths = graph.placeholder(tl.int32, [1], name="x")
    output(graph, "Sum", [tl.fill(lengths, 1.0), graph.constant(0)], "y")
    model = [write_graph(tmp_path / "m.pb", graph), "-o", "y", "--max-memory", "1MiB"]
    assert score("a.csv", "x\n3\n1000000\n5\n", model=model)["y"] == [3, 5]
    assert "1,048,576" in faults(tmp_path / "out")[0]["error"]


@pytest.mark.parametrize("rows", [1, 2])
def test_each_row_starts_from_the_loaded_state(score, tmp_path, rows):
    model = [write_running_sum(tmp_path / "m.h5", rows)]
    assert score("a.csv", "x\n1\n2\n4\n8\n16\n", model=model)["sum"] == [1, 2, 4, 8, 16]


@pytest.mark.parametrize("rows", [1, 2])
def test_kept_state_survives_an_interruption(score, tmp_path, rows):
    model = [write_running_sum(tmp_path / "m.h5", rows), "--keep-state", "--part-rows", 2]
    assert score("a.csv", "x\n1\n2\nbad\n4\n8\n16\n", model=model)["sum"] == [1, 3, 7, 15, 31]
    (tmp_path / "out/part-000001.parquet").unlink()
    assert score("a.csv", model=model)["sum"] == [1, 3, 7, 15, 31]


def test_an_output_of_unknown_rank_has_one_type_in_all_parts(score, tmp_path):
    pq.write_table(pa.table({"x": [[1], [2], [3, 4], [5]]}), tmp_path / "a.parquet")
    model = [write_line(tmp_path / "m.pb", None), "-o", "y", "--part-rows", 2]
    assert score("a.parquet", model=model)["y"] == [[3], [5], [7, 9], [11]]


@pytest.mark.parametrize(
    ("cells", "stored"), [("1,0\n0,3", [[1, 0], [0, 3]]), ("1,0\n0,.5e1", [[2, 0], [0, 10]])]
)
def test_a_quantised_input_quantises_fractions(score, tmp_path, cells, stored):
    model = [lite_echo_model(tmp_path, "int8", (1, 2), scale=0.5), "--column", "x=a,b"]
    assert score("a.csv", f"a,b\n{cells}", "--part-rows", 1, model=model)["y"] == stored


def test_top_keeps_the_best_classes(score, tmp_path, capsys):
    model = [lite_echo_model(tmp_path, "int8", (1, 3), labels=["a", "b", "c"], scale=0.5)]
    table = score("a.jsonl", '{"x": [1, 5, 3]}\n{"x": [2, 2, 0]}', "--top", 2, model=model)
    assert table == {
        "x": [[1, 5, 3], [2, 2, 0]],
        "y_index": [[1, 2], [0, 1]],
        "y_score": [[2.5, 1.5], [1, 1]],
        "y_label": [["b", "c"], ["a", "b"]],
    }
    arguments = [*model, tmp_path / "a.jsonl", tmp_path / "best", "--top", 1]
    (tmp_path / "labels.txt").write_text("red\ngreen\n")
    assert run_batch(*arguments, "--labels", tmp_path / "labels.txt") == 1
    assert "has 2 labels, but 'y' has 3 scores" in capsys.readouterr().err
    (tmp_path / "labels.txt").write_text("red\ngreen\nblue\n")
    assert run_batch(*arguments, "--labels", tmp_path / "labels.txt", "--overwrite") == 0
    assert results(tmp_path / "best")["y_label"] == ["green", "red"]


def test_top_takes_the_labels_of_a_classify_signature(score, tmp_path):
    model = [write_model(tmp_path / "model"), "-s", "classify", "--top", 1]
    assert score("a.csv", "x\n0.25\n0.75\n", model=model)["scores_label"] == ["no", "yes"]

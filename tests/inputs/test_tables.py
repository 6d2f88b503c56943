import numpy as np
import pytest

import tensorlet as tl
from tests.support.command_line import echo, echo_model, tensorlet, write
from tests.support.model_files import output, write_graph

CLEAN = "city,price\nZürich,1234.5\nOslo,-2\n"
SAME_ROWS = {
    "clean.csv": CLEAN,
    "mark.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac.csv": CLEAN.replace("\n", "\r"),
    "utf-16.csv": CLEAN.replace(",", "\t").encode("utf-16"),
    "german.csv": "sep=;\ncity;price\nZürich;1.234,5\nOslo;\u22122\n",
    "quoted.csv": '"city","price"\n"Zürich","1,234.5"\n"Oslo","-2"',
    "title.csv": 'Prices, 12" wide\n,,\n\n, Price , CITY ,x\n,1234.5, Zürich ,\n,,\n,-2,Oslo,\n',
    "columns.json": '{"city": ["Zürich", "Oslo"], "price": [1234.5, -2]}',
    "rows.jsonl": '{"city": "Zürich", "price": 1234.5}\n\n{"price": -2, "city": "Oslo"}\n',
    "served.json": '{"instances": [{"city":"Zürich","price":1234.5}, {"city":"Oslo","price":-2}]}',
}


def run_named(folder, name, content, *arguments, shape=(None,)):
    model = echo_model(folder, city=("string", shape), price=("float32", shape))
    return tensorlet("run", model, "-i", write(folder, name, content), "--json", *arguments)


@pytest.mark.parametrize("name", SAME_ROWS)
def test_named_columns_however_they_are_saved(tmp_path, name):
    found = run_named(tmp_path, name, SAME_ROWS[name]).json
    assert found == {"city_out:0": ["Zürich", "Oslo"], "price_out:0": [1234.5, -2]}


def test_a_model_without_a_batch_runs_row_by_row(tmp_path):
    found = run_named(tmp_path, "a.csv", CLEAN, shape=(1, 1)).json
    assert found == {"city_out:0": [["Zürich"], ["Oslo"]], "price_out:0": [[1234.5], [-2]]}


def test_options_settle_what_is_in_doubt(tmp_path):
    content = "city;price\nZürich;1.234\n".encode("cp1252")
    assert "--encoding" in run_named(tmp_path, "a.csv", content).error
    assert "--decimal" in run_named(tmp_path, "a.csv", content, "--encoding=cp1252").error
    found = run_named(tmp_path, "a.csv", content, "--encoding=cp1252", "--decimal=,").json
    assert found == {"city_out:0": ["Zürich"], "price_out:0": [1234]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "city,price\nOslo,n/a", "line 2, column 'price:0': 'n/a' is not a number"),
        ("a.csv", "city,price\nOslo,", "line 2: there is no value for 'price:0'"),
        ("a.csv", "city,price\nOslo,1,5", "line 2 has 3 cells, but the header (line 1) has 2"),
        ("a.csv", "city;price\na;1,5\nb;2.5", "line 2 has '1,5' but line 3 has '2.5'"),
        ("a.csv", "city,price\na,1\nb,2\nTotal,3", "line 4 holds the totals"),
        ("a.csv", 'price,city\n1,"a\n2,b\n', "line 2: a quotation mark is never closed"),
        ("a.csv", "city,price,price\na,1,2", "comes 2 times"),
        ("a.csv", "city,price\n", "no rows under the header"),
        ("a.csv", "city,cost\na,1", "needs a value for 'price:0'"),
        ("a.csv", "a,1", "no row of it is a header with the names 'city:0', 'price:0'"),
        ("a.json", '{"city": ["a"],\n}', "not valid JSON at line"),
        ("a.json", '{"city": ["a"], "city": ["b"]}', "comes twice"),
        ("a.json", '{"city": ["a"], "price": [null]}', "null where a value belongs"),
    ],
)
def test_a_refusal_names_the_cause(tmp_path, name, content, message):
    assert message in run_named(tmp_path, name, content).error


@pytest.mark.parametrize(
    "content",
    [
        "1.5,2\n3,4\n",
        "Results\n\na;b\n1,5;2\n;\n3;4\n",
        "# a b\n1.5e+00 2\n3 4",
        ",0,1\n0,1.5,2\n1,3,4\n",
        "a,b,kind\n1.5,2,cat\n3,4,dog\n",
    ],
)
def test_rows_of_numbers(tmp_path, content):
    done = echo(tmp_path, "float32", [None, 2], "-i", write(tmp_path, "a.csv", content))
    assert done.json == {"x_out:0": [[1.5, 2], [3, 4]]}


@pytest.mark.parametrize(
    ("content", "shape", "message"),
    [
        ("#DIV/0!,2\n3,4", [None, 2], "line 1, column 1"),
        ("1,2\n3,4\n5", [None, 2], "line 3 has 1 cell"),
        ("1,2,3\n4,5,6", [None, 2], "2 rows of 3 values"),
        ("1,2\n3,4\n5,6", [None, 3], "3 rows of 2 values"),
        ("1,5\n2,5", [None, 1], "add --decimal ,"),
    ],
)
def test_no_row_of_numbers_is_dropped_or_refolded(tmp_path, content, shape, message):
    assert (
        message in echo(tmp_path, "float32", shape, "-i", write(tmp_path, "a.csv", content)).error
    )


def test_rows_become_examples_of_the_types_that_the_model_parses(tmp_path):
    graph = tl.Graph()
    with graph.as_default():
        parsed = tl.raw_ops.ParseExample(
            serialized=graph.placeholder(tl.string, [None]),
            names=np.array([], object),
            sparse_keys=[],
            dense_keys=["zip", "age"],
            dense_defaults=[tl.constant("none"), tl.constant(-1.0)],
            sparse_types=[],
            dense_shapes=[[], []],
        )
    for name, tensor in zip(["zip", "age"], parsed[3]):
        output(graph, "Identity", [tensor], name)
    model = write_graph(tmp_path / "m.pb", graph)
    rows = write(tmp_path, "a.csv", "age,zip\n30,0123\n,7\n")
    assert tensorlet("run", model, "-i", rows, "--json").json == {
        "zip:0": ["0123", "7"],
        "age:0": [30, -1],
    }
    done = tensorlet("run", model, "-i", '{"age": 3}', "--json")
    assert done.json == {"zip:0": ["none"], "age:0": [3]}
    assert "without the features 'zip'" in done.err
    assert tensorlet("check", model).status == 0


@pytest.mark.parametrize(
    ("content", "arguments", "expected"),
    [
        ("1,2\n3,4", [], [[1, 2], [3, 4]]),
        ("100 200\n300 400", [], [[100, 200], [300, 400]]),
        ("1,5;\n2,5;", [], [[1.5], [2.5]]),
        ("1,5\n2,5", ["--decimal=,"], [[1.5], [2.5]]),
        ("a,b,c\n1,2,cat\n3,4,dog", [], [[1, 2], [3, 4]]),
    ],
)
def test_a_comma_between_whole_numbers_is_a_delimiter(tmp_path, content, arguments, expected):
    path = write(tmp_path, "a.csv", content)
    assert (
        echo(tmp_path, "float32", [None, None], "-i", path, *arguments).json["x_out:0"] == expected
    )


@pytest.mark.parametrize("content", ["city;price\na;1,5\nb;1.625", "city;price\na;1.5\nb;1,625"])
def test_the_other_mark_is_not_taken_for_a_thousands_separator(tmp_path, content):
    error = run_named(tmp_path, "a.csv", content).error
    assert "line 3" in error and "--decimal" in error

"""Columns that the model does not read come out as they went in."""

import csv
import datetime
import json
import math
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.batch.test_sources import write_examples
from tests.support.batch import run_batch, write_line

LARGE = 1234567890123456789
MOMENT = datetime.datetime(2020, 1, 2, 3, 4, 5)


def only_schema(folder):
    (schema,) = {pq.read_schema(part) for part in folder.glob("part-*")}
    return schema


@pytest.mark.parametrize("part_rows", [1, 9])
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["250.1", "250.10"], None),
        (["250", "250.0"], None),
        (["123456789012345678", "0.5"], None),
        (["0.12345678901234567891", "0.5"], None),
        (["1e+999", "0.5"], None),
        (["12E+10", "1"], None),
        (["1", "x"], None),
        (["123456789012345678", ""], [123456789012345678, None]),
        (["0.30000000000000004", "1e-05", "2.0"], [0.30000000000000004, 1e-05, 2.0]),
    ],
)
def test_csv_cells_are_numbers_only_without_loss(score, tmp_path, cells, values, part_rows):
    content = "code,x\n" + "".join(f"{cell},1\n" for cell in cells)
    assert score("a.csv", content, "--part-rows", part_rows)["code"] == (values or cells)
    only_schema(tmp_path / "out")


def test_a_column_that_only_resembles_an_input_is_left_alone(score):
    assert score("a.csv", "x,X\n1,007\n2,n/a\n")["X"] == ["007", "n/a"]


@pytest.mark.parametrize("part_rows", [1, 9])
@pytest.mark.parametrize(
    "values",
    [[LARGE, math.nan], [LARGE, 0.5], [2**64 - 1, 1], [0.5, True], [{"a": [LARGE]}, {"a": [0.5]}]],
)
def test_json_values_that_share_no_type_keep_their_text(score, tmp_path, values, part_rows):
    lines = [json.dumps({"id": value, "x": 1}) for value in values]
    table = score("a.jsonl", "\n".join(lines), "--part-rows", part_rows)
    assert table["id"] == list(map(json.dumps, values))
    arguments = [tmp_path / "line.pb", tmp_path / "a.jsonl", tmp_path / "text", "-o", "y"]
    assert run_batch(*arguments, "--format", "jsonl") == 0
    written = (tmp_path / "text/part-000000.jsonl").read_text().splitlines()
    assert written == [line[:-1] + ', "y": 3.0}' for line in lines]


@pytest.mark.parametrize(
    ("first", "second", "values"),
    [
        (pa.array([1]), pa.array([0.5]), [1.0, 0.5]),
        (pa.array([LARGE]), pa.array([0.5]), [str(LARGE), "0.5"]),
        (pa.array([-1]), pa.array([2**64 - 1], pa.uint64()), ["-1", str(2**64 - 1)]),
        (pa.array([Decimal("0.10")]), pa.array([0.5]), ["0.10", "0.5"]),
        (pa.array(["a"]).dictionary_encode(), pa.array(["b"], pa.string_view()), ["a", "b"]),
        (pa.array([[1]]), pa.array(["b"]), ["[1]", "b"]),
        (pa.nulls(1), pa.array([LARGE]), [None, LARGE]),
        (pa.array([{"a": 1}]), pa.array([{"b": 2}]), [{"a": 1, "b": None}, {"a": None, "b": 2}]),
    ],
)
def test_parquet_files_that_differ_share_one_schema(score, tmp_path, first, second, values):
    (tmp_path / "in").mkdir()
    pq.write_table(pa.table({"x": [1], "id": first}), tmp_path / "in/a.parquet")
    pq.write_table(pa.table({"id": second, "more": [7], "x": [2]}), tmp_path / "in/b.parquet")
    assert score("in") == {"x": [1, 2], "id": values, "more": [None, 7], "y": [3, 5]}
    only_schema(tmp_path / "out")


def test_features_of_two_kinds_are_not_lost(score, tmp_path):
    write_examples(tmp_path / "a.tfrecord", [{"x": 1.0, "id": id} for id in (LARGE, 0.5, "a")])
    assert score("a.tfrecord", None, "--part-rows", 1)["id"] == [str(LARGE), "0.5", "a"]


def test_partition_columns_come_out_and_can_be_read(score, tmp_path):
    rows = {"id": [1, 2, 3], "country": ["a/b c", "de", None], "zip": ["01"] * 3, "x": [4, 5, 6]}
    pq.write_to_dataset(pa.table(rows), tmp_path / "in", partition_cols=["x", "country", "zip"])
    assert score("in") == rows | {"y": [9, 11, 13]}


def test_times_of_96_bits_do_not_wrap_around(score, tmp_path):
    times = [MOMENT, datetime.datetime(9999, 12, 31)]
    table = pa.table({"x": [1, 2], "t": times})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    assert score("a.parquet")["t"] == times


def test_columns_of_the_same_name_both_come_out(score, tmp_path):
    pq.write_table(pa.table([[1], [2], [3]], ["x", "a", "a"]), tmp_path / "a.parquet")
    assert score("a.parquet") == {"x": [1], "a": [2], "a_3": [3], "y": [3]}


TEXT = 'a "b",\\\n\x01é'
ID = uuid.UUID(int=5)
KINDS = [
    (pa.string_view(), TEXT, TEXT),
    (pa.binary_view(), b"\xff", {"b64": "/w=="}),
    (pa.dictionary(pa.int32(), pa.string()), "a", "a"),
    (pa.uint64(), 2**64 - 1, 2**64 - 1),
    (pa.bool_(), True, True),
    (pa.float32(), -math.inf, -math.inf),
    (pa.decimal128(5, 2), Decimal("250.10"), "250.10"),
    (pa.date32(), MOMENT.date(), "2020-01-02"),
    (pa.timestamp("us", "UTC"), MOMENT.replace(tzinfo=datetime.UTC), "2020-01-02 03:04:05+00:00"),
    (pa.timestamp("ns"), 1, "1970-01-01 00:00:00.000000001"),
    (pa.duration("s"), 61, "0:01:01"),
    (pa.uuid(), ID.bytes, str(ID)),
    (pa.list_(pa.float32(), 2), [0.2, None], [0.2, None]),
    (pa.large_list(pa.list_(pa.string())), [[TEXT], [], None], [[TEXT], [], None]),
    (pa.map_(pa.string(), pa.int8()), [("a", 1)], [["a", 1]]),
    (pa.struct({"a": pa.string(), "b": pa.int8()}), {"a": "c", "b": None}, {"a": "c", "b": None}),
]


@pytest.mark.parametrize("kind", ["parquet", "csv", "jsonl"])
def test_every_type_passes_a_bad_row(tmp_path, kind):
    columns = {str(type): pa.array([value, value, None], type) for type, value, _ in KINDS}
    pq.write_table(pa.table({**columns, "x": [1, None, 2]}), tmp_path / "a.parquet")
    arguments = [write_line(tmp_path / "m.pb"), tmp_path / "a.parquet", tmp_path / "out"]
    assert run_batch(*arguments, "--format", kind) == 0
    part, spelled = tmp_path / f"out/part-000000.{kind}", [x for _, _, x in KINDS]
    if kind == "parquet":
        given, written = (pq.read_table(x).select(columns) for x in (arguments[1], part))
        assert [written[:1], written[1:]] == [given[:1], given[2:]]
    elif kind == "jsonl":
        rows = [list(json.loads(line).values())[:-2] for line in part.read_text().splitlines()]
        assert rows == [spelled, [None] * len(KINDS)]
    else:
        cells = [x if isinstance(x, str) else json.dumps(x, ensure_ascii=False) for x in spelled]
        cells[1], cells[5] = "/w==", "-inf"
        with part.open(newline="") as file:
            assert [row[:-2] for row in csv.reader(file)] == [[*columns], cells, [""] * len(KINDS)]

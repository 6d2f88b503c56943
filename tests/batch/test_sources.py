import gzip
import random
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorlet as tl
from tensorlet.batch.sources import csv_cells, json_lines
from tensorlet.batch.sources.base import Survey
from tensorlet.batch.sources.lines import Lines
from tensorlet.batch.sources.parquet import ParquetSource
from tensorlet.inputs import text
from tests.support.batch import faults, results, run_batch, write_line
from tests.support.model_files import DIGITS
from tests.support.serving import write_model


@pytest.mark.parametrize(
    "content",
    [
        "id,x\n1,0.5\n2,1000\n",
        '\ufeffid, x\r\n"1" , 0.5 \r\n\r\n2,"1,000",\r\n,\r\n',
        'Report "2026\n\nid;x\n1;0,5\nid;x\n2;1.000,0',
        "id\tx\r1\t5e-1\r2\t1000".encode("utf-16"),
    ],
)
def test_csv_as_people_save_it(score, content):
    table = score("rows.csv", content)
    assert (table["x"], table["y"]) == ([0.5, 1000], [2, 2001])


def test_csv_types_suit_every_part(score):
    content = b"x,n,late,zip,none\n1,1,1,01,\n2,,2,02,\n3,3.5,z,03,\n"
    table = score("rows.csv.gz", gzip.compress(content), "--part-rows", 1)
    assert table["n"] == [1, None, 3.5]
    assert (table["late"], table["zip"]) == (["1", "2", "z"], ["01", "02", "03"])


def test_bad_csv_rows_are_reported_by_line(score, tmp_path):
    content = b'x,note\n1,"two\nlines"\nabc,\n,a\n3\n4,"open\n5.5,fine\n6,\xff\n"7,5",a\n8.5,a\n'
    assert score("rows.csv", content)["y"] == [3, 12, 18]
    reasons = {
        4: "'abc'",
        5: "no value",
        6: "this row 1",
        7: "never closed",
        9: "encoding",
        10: "7,5",
    }
    found = faults(tmp_path / "out")
    assert [fault["line"] for fault in found] == list(reasons)
    assert all(reasons[fault["line"]] in fault["error"] for fault in found)


def test_a_doubtful_decimal_mark_is_not_guessed(score, tmp_path, capsys):
    (tmp_path / "a.csv").write_text("id;x\n1;1,234\n")
    assert run_batch(write_line(tmp_path / "m.pb"), tmp_path / "a.csv", tmp_path / "out") == 1
    assert "--decimal" in capsys.readouterr().err
    assert score("a.csv", None, "--decimal", ",")["x"] == [1.234]


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", f"x\n{2**60 + 1}\n1.5\n"), ("a.jsonl", f'{{"x": {2**60 + 1}}}\n{{"x": 1.5}}')],
)
def test_large_integers_stay_exact(score, tmp_path, name, content):
    model = [write_line(tmp_path / "m.pb", dtype=tl.int64), "-o", "y"]
    assert score(name, content, "--part-rows", 1, model=model)["y"] == [2**61 + 3]


def test_json_lines(score, tmp_path):
    lines = [
        '{"x": 1, "tag": 1, "more": {"a": 1}, "empty": {}}',
        "",
        '{"x": "abc"}',
        '{"x": [1, 2]}',
        "{",
        "[1]",
        '{"tag": 3}',
        '{"x": 2.5, "tag": "b", "more": {"b": "c"}}',
    ]
    assert score("rows.jsonl", "\n".join(lines), "--part-rows", 3) == {
        "x": [1, 2.5],
        "tag": ["1", "b"],
        "more": [{"a": 1, "b": None}, {"a": None, "b": "c"}],
        "empty": ["{}", None],
        "y": [3, 6],
    }
    assert [fault["line"] for fault in faults(tmp_path / "out")] == [3, 4, 5, 6, 7]


def test_a_json_array_is_refused(tmp_path, capsys):
    (tmp_path / "a.json").write_text('[\n{"x": 1},\n{"x": 2}\n]')
    assert run_batch(write_line(tmp_path / "m.pb"), tmp_path / "a.json", tmp_path / "out") == 1
    assert "one JSON array" in capsys.readouterr().err


def test_parquet_pieces_can_be_read_in_any_order(tmp_path):
    pq.write_table(pa.table({"x": range(50)}), tmp_path / "a.parquet", row_group_size=12)
    source = ParquetSource(tmp_path / "a.parquet", None)
    for start, count in (0, 5), (5, 10), (17, 2), (40, 10), (3, 30), (36, 1):
        assert source.read(start, count, Survey()).table["x"].to_pylist() == [
            *range(start, start + count)
        ]


def write_examples(path, examples):
    with tl.io.TFRecordWriter(path) as writer:
        for example in examples:
            writer.write(tl.io.encode_example(example))


def test_a_damaged_record_spoils_only_itself(score, tmp_path):
    path = tmp_path / "a.tfrecord"
    names = ["a", "damaged", ["c", "d"], "cut"]
    write_examples(path, [{"x": float(x), "name": name} for x, name in enumerate(names)])
    table = score(
        path.name, path.read_bytes().replace(b"damaged", b"DAMAGED")[:-1], "--part-rows", 2
    )
    assert table == {"name": [["a"], ["c", "d"]], "x": [0, 2], "y": [1, 5]}
    assert [fault["record"] for fault in faults(tmp_path / "out")] == [2, 4]


@pytest.mark.parametrize("name", ["a.tfrecord", "a.csv"])
def test_a_model_that_parses_examples(score, tmp_path, name):
    write_examples(tmp_path / "a.tfrecord", [{"x": 1.0, "id": 1}, {"id": 2}, {"x": 2.0, "id": 3}])
    (tmp_path / "a.csv").write_text("id,x\n1,1\n2,\n3,2\n")
    table = score(name, model=[write_model(tmp_path / "model"), "-s", "regress"])
    assert table == {"id": [1, 3], "x": [1, 2], "outputs": [3, 6]}


def test_a_folder_of_images(score, tmp_path):
    (tmp_path / "in/sub").mkdir(parents=True)
    for name in "_1.PNG", "sub/2.png", ".hidden.png":
        shutil.copy(DIGITS / "eight.png", tmp_path / "in" / name)
    (tmp_path / "in/broken.png").write_text("no image")
    (tmp_path / "in/notes.txt").write_text("left out")
    table = score("in", model=[DIGITS / "digits.tflite"])
    assert table["path"] == ["_1.PNG", "sub/2.png"]
    assert [row.index(max(row)) for row in table["probabilities"]] == [8, 8]
    assert [fault["file"] for fault in faults(tmp_path / "out")] == [
        str(tmp_path / "in/broken.png")
    ]


@pytest.mark.parametrize(
    ("content", "decimal"),
    [
        ("id;x\n1;1,5\n2;0,9\n3;1.625\n", ","),
        ("id\tx\n1\t1,5\n2\t0,9\n3\t1.625\n", ","),
        ('id,x\n1,"1,5"\n2,"0,9"\n3,1.625\n', ","),
        ("id;x\n1;1.5\n2;0.9\n3;1,625\n", "."),
    ],
)
def test_the_other_mark_is_no_thousands_separator_unless_said(score, tmp_path, content, decimal):
    assert score("a.csv", content)["x"] == [1.5, 0.9]
    (fault,) = faults(tmp_path / "out")
    assert fault["line"] == 4 and "--decimal" in fault["error"]
    assert score("a.csv", None, "--decimal", decimal, "--overwrite")["x"] == [1.5, 0.9, 1625]


def test_a_decimal_mark_that_shows_late_counts(score):
    assert score("a.csv", "id;x\n" + "1;2\n" * 1000 + "1;2,5\n")["x"][-2:] == [2, 2.5]


CSV_CELLS = [
    "1",
    "-2.5",
    " 3",
    "4 ",
    "",
    '"5"',
    '"a,b"',
    '" c"',
    '"d""e"',
    'f"g',
    '"h\ni"',
    "x",
    "é",
]
CSV_CELLS += [' "j"', '"k', "1e3", "nan", "true", "007", "\t", '""']
JSON_VALUES = ["1", "2.5", "true", "null", '"a"', '"2020-01-01"', "[1]", "[]", "[2.5, null]", "{}"]
JSON_VALUES += ['{"a": 1}', '{"b": "2020-01-01"}', '{"a": 0.5}', str(2**60 + 1), str(2**64 - 1)]


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_arrow_reads_what_python_reads(tmp_path, monkeypatch, kind, seed):
    draw = random.Random(seed)
    usual = [draw.sample(CSV_CELLS if kind == "csv" else JSON_VALUES, 2) for _ in range(2)]
    rows = [
        [draw.choice(["1", "2.5", draw.choice(usual[0])]), *map(draw.choice, usual)]
        for _ in range(12)
    ]
    if kind == "csv":
        lines = ["x,a,b", "1,,", *map(",".join, rows), "x,a,b", " , ,", "2,,"]
    else:
        lines = ['{"x": 1}', *('{{"x": {}, "a": {}, "b": {}}}'.format(*row) for row in rows), ""]
    (tmp_path / f"a.{kind}").write_text(draw.choice(["\n", "\r\n"]).join(lines))
    arguments = [write_line(tmp_path / "m.pb"), tmp_path / f"a.{kind}", "--part-rows", 3]
    assert run_batch(*arguments, tmp_path / "quick", "--engine", "reference") == 0
    monkeypatch.setattr(csv_cells.Block, "_looks_plain", lambda _: False)
    monkeypatch.setattr(json_lines, "_parsed", lambda *_: None)
    assert run_batch(*arguments, tmp_path / "careful", "--engine", "reference") == 0
    quick, careful = tmp_path / "quick", tmp_path / "careful"
    assert [x["line"] for x in faults(quick)] == [x["line"] for x in faults(careful)]
    assert repr(results(quick)) == repr(results(careful))


def test_linked_folders_are_read_once(score, tmp_path):
    for folder, x in ("in", 1), ("elsewhere", 2):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.csv").write_text(f"x\n{x}\n")
    (tmp_path / "in/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "in")
    assert score("in")["x"] == [1, 2]


@pytest.mark.parametrize(
    ("content", "encoding", "expected"),
    [
        ("\ufeffx\né\n".encode("utf-16-be"), None, "x\né\n"),
        ("x\né\n".encode("utf-16-le"), None, "x\né\n"),
        ("\ufeffx\né\n".encode("utf-16-le"), "utf-16-le", "x\né\n"),
        ("\ufeffx\né\n".encode(), "utf-8", "x\né\n"),
        ("\ufeffx\n".encode() + b"\xe9\n", "cp1252", "x\né\n"),
        (b"\xff\xfex\n", "cp1252", "ÿþx\n"),
    ],
)
def test_run_and_batch_decode_alike_and_a_named_encoding_wins(
    content, encoding, expected, tmp_path
):
    (tmp_path / "a.csv").write_bytes(content)
    lines = Lines(tmp_path / "a.csv", encoding)
    assert "".join(lines.ahead(9)) == text.decode(content, encoding) == expected
    lines.close()

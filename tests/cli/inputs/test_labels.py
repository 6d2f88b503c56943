import pytest

import tensorlet as tl
from tensorlet.cli.inputs.labels import read_labels
from tests.support.command_line import write

NAMES = ["cat", "tench, Tinca", "café"]


@pytest.mark.parametrize(
    "content",
    [
        "cat\ntench, Tinca\ncafé",
        "\ufeffcat \r\n\r\ntench, Tinca\r\ncafé\r\n\r\n",
        "cat\rtench, Tinca\rcafé\r".encode("utf-16"),
        'label\ncat\n"tench, Tinca"\ncafé\n',
        "Our pets\n\ncat\ntench, Tinca\ncafé",
        "Our pets\n0  cat\n2  café\n1  tench, Tinca",
        "1: cat\n2: tench, Tinca\n3: café",
        'index,mid,display_name\n0,/m/1,cat\n1,/m/2,"tench, Tinca"\n2,/m/3,café',
        "Pets\nname;id\ncafé;2\ncat;0\ntench, Tinca;1",
        "cat;tench, Tinca;café",
        '["cat", "tench, Tinca", "café"]',
        '{"0": ["n1", "cat"], "2": ["n3", "café"], "1": ["n2", "tench, Tinca"]}',
        '{"café": 2, "cat": 0, "tench, Tinca": 1}',
    ],
)
def test_labels_however_they_are_saved(tmp_path, content):
    assert read_labels(write(tmp_path, "labels.txt", content), None).for_count(3) == NAMES


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("0\n1\n2", ["0", "1", "2"]),
        ("1 euro\n2 euros\n5 euros", ["1 euro", "2 euros", "5 euros"]),
        ("name\ndate\nplace", ["name", "date", "place"]),
        ("a\n\nb", ["a", "", "b"]),
        ("0 a\n2 b", ["a", "1", "b"]),
        ("background\na\nb\nc", None),
    ],
)
def test_the_number_of_classes_picks_the_reading(tmp_path, content, expected):
    assert read_labels(write(tmp_path, "labels.txt", content), None).for_count(3) == expected


@pytest.mark.parametrize(
    ("content", "message"), [("\n", "no labels"), (b"caf\xe9", "--encoding"), ("{}", "in JSON")]
)
def test_refusals(tmp_path, content, message):
    with pytest.raises(tl.errors.InvalidArgumentError, match=message):
        read_labels(write(tmp_path, "labels.txt", content), None)

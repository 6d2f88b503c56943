import json

import numpy as np
import orjson
import pytest

import tensorlet as tl
from tensorlet.ops.text.json_numbers import prepare, split_off_numbers


@pytest.fixture(autouse=True)
def _compiled():
    prepare()


def read(text, dtype):
    found = split_off_numbers(b'{"x": %s}' % text.encode(), 100)
    return found and found[1][0].as_dtype(dtype)


def test_arrays_are_cut_out_and_strings_are_left_alone():
    text = b'{"a[1]\\"[2]": [{"x": [[1, 2],\n[3, 4]]}, {"x": [5.5]}], "b": ["[6]"], "c": [[]]}'
    rest, arrays = split_off_numbers(text, 100)
    rows = [{"x": [None, 0]}, {"x": [None, 1]}]
    assert json.loads(rest) == {'a[1]"[2]': rows, "b": ["[6]"], "c": [[]]}
    assert [x.values.tolist() for x in arrays] == [[[1, 2], [3, 4]], [5.5]]
    assert split_off_numbers(text, 20) is None
    assert split_off_numbers(b'{"a": [1], "b": [null, 0]}', 100) is None


@pytest.mark.parametrize("spelling", ["%r", "%.9g", "%.25e", "%.3f", "%.30f"])
def test_floats_have_the_bits_that_a_parser_gives(spelling):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=3000) * 10.0 ** rng.integers(-46, 37, 3000)
    text = f"[{','.join(spelling % x for x in numbers.tolist())},0,-0.0,-0,1E+2]"
    assert read(text, tl.float32).tobytes() == np.float32(orjson.loads(text)).tobytes()


@pytest.mark.parametrize(
    ("text", "dtype"),
    [
        ("[1.00000005960464477539062500001]", tl.float32),
        ("[3.5e38]", tl.float32),
        ("[1e999999999999999999999]", tl.float32),
        ("[0.12345678901234567]", tl.float64),
        ("[9007199254740993]", tl.int64),
        ("[1.0]", tl.int32),
        ("[256]", tl.uint8),
        ("[1]", tl.bool),
        ("[1]", tl.string),
    ],
)
def test_what_is_in_doubt_is_left_to_the_parser(text, dtype):
    assert read(text, dtype) is None


def test_no_damaged_text_is_taken_for_what_it_is_not():
    rng, taken = np.random.default_rng(0), 0
    for _ in range(20_000):
        text = bytearray(b'{"x":[[1,-20],[0.5,4e1]],"y":[7]}')
        for _ in range(rng.integers(1, 4)):
            at, new = (
                rng.integers(len(text)),
                rng.choice(list(b'[],,"\\-+.0e1 {}'), rng.integers(3)),
            )
            text[at : at + rng.integers(3)] = bytes(new.tolist())
        if (found := split_off_numbers(bytes(text), 100)) is None:
            continue
        rest, arrays = found
        for index, array in enumerate(arrays):
            rest = rest.replace(b"[null,%d]" % index, json.dumps(array.values.tolist()).encode())
        if all(x.as_dtype(tl.float64) is not None for x in arrays):
            assert parsed(rest) == parsed(text), text
            taken += 1
    assert taken > 1000


def parsed(text):
    try:
        return json.loads(text)
    except ValueError:
        return None

import re

import pytest

import tensorlet as tl


def test_version():
    assert re.match(r"\d+\.\d+\.\d+", tl.__version__)


def test_the_op_list_describes_every_supported_op():
    by_name = {op_def.name: op_def for op_def in tl.op_list().op}
    assert [arg.name for arg in by_name["MatMul"].input_arg] == ["a", "b"]
    assert set(tl.supported_ops()) < set(by_name)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("bool", 1),
        ("bfloat16", 2),
        ("qint32", 4),
        ("complex128", 16),
        ("string", 0),
        ("resource", 0),
    ],
)
def test_dtype_sizes(name, size):
    assert tl.as_dtype(name).size == size


def test_status():
    codes = tl.errors.Code
    assert (tl.Status().code, tl.Status().message, len(codes)) == (codes.OK, "", 17)
    assert tl.errors.NotFoundError("gone").status == tl.Status(codes.NOT_FOUND, "gone")

"""The reader against what jaxlib writes, for each layout of the bytecode."""

import io

import ml_dtypes
import numpy as np
import pytest
from jax._src.interpreters import mlir
from jaxlib.mlir import ir

import tensorlet as tl
from tensorlet.formats.stablehlo import attributes, bytecode
from tensorlet.formats.stablehlo.bytecode import read_module
from tensorlet.formats.stablehlo.program import TensorType
from tests.support.jax_modules import VERSIONS, serialize

SUM = """
func.func @main(%x: tensor<?x3xf32>) -> tensor<?xf32> {
  %zero = stablehlo.constant dense<0.5> : tensor<f32>
  %y = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
      : (tensor<?x3xf32>, tensor<f32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}
"""


def holding(constant):
    return f"func.func @main() {{ %y = stablehlo.constant {constant}\n return }}"


@pytest.mark.parametrize("version", [*VERSIONS, None])
def test_every_version_gives_the_same_program(version):
    (x,), (zero, total, end) = read_module(serialize(SUM, version)).functions["main"]
    assert x.type == TensorType(tl.float32, (None, 3))
    assert (zero.name, zero.attrs["value"]) == ("constant", 0.5)
    assert (total.name, total.attrs["dimensions"].tolist()) == ("reduce", [1])
    assert total.operands == [x, *zero.results] and end.operands == total.results
    (body,) = total.regions
    assert [op.name for op in body.operations] == ["add", "return"]
    assert body.operations[0].operands == body.arguments


@pytest.mark.parametrize("version", [VERSIONS[0], None])
@pytest.mark.parametrize(
    ("constant", "expected"),
    [
        ("dense<[true, false, true]> : tensor<3xi1>", np.array([True, False, True])),
        ("dense<true> : tensor<20xi1>", np.ones(20, bool)),
        ("dense<[-8, 7]> : tensor<2xi4>", np.array([-8, 7], ml_dtypes.int4)),
        ("dense<[1.5, -2.0]> : tensor<2xbf16>", np.array([1.5, -2], ml_dtypes.bfloat16)),
        ("dense<(1.0, 2.0)> : tensor<2xcomplex<f64>>", np.full(2, 1 + 2j)),
        ("dense<> : tensor<0x2xui64>", np.zeros((0, 2), np.uint64)),
    ],
    ids=lambda x: x.partition("tensor")[2] if isinstance(x, str) else "",
)
def test_constants(constant, expected, version):
    op, _ = read_module(serialize(holding(constant), version)).functions["main"].operations
    np.testing.assert_array_equal(op.attrs["value"], expected, strict=True)


def test_a_huge_constant_of_one_value_takes_no_memory():
    content = serialize(holding("dense<2> : tensor<100000x100000xi32>"))
    assert read_module(content).functions["main"].operations[0].attrs["value"].strides == (0, 0)


@pytest.mark.parametrize("version", [VERSIONS[0], None])
def test_a_module_that_is_cut_anywhere_is_damaged(version):
    content = serialize(SUM, version)
    for size in range(len(content)):
        with pytest.raises(tl.errors.DataLossError, match="the StableHLO module is damaged"):
            read_module(content[:size])


def test_a_newer_bytecode_is_refused():
    content = serialize(SUM)
    with pytest.raises(tl.errors.UnimplementedError, match="bytecode version 7"):
        read_module(content[:4] + bytes([7 << 1 | 1]) + content[5:])


def test_bytecode_that_is_not_portable_is_refused():
    with mlir.make_ir_context():
        ir.Module.parse(SUM).operation.write_bytecode(content := io.BytesIO())
    with pytest.raises(tl.errors.UnimplementedError, match="not in VHLO"):
        read_module(content.getvalue())


@pytest.mark.parametrize(
    ("holder", "limit", "reason"),
    [
        (bytecode, "MAX_OPERATIONS", "more than 2 operations"),
        (bytecode, "MAX_REGION_DEPTH", "regions nest more than 2 deep"),
        (attributes, "MAX_NESTING", "attributes nest more than 2 deep"),
        (attributes, "MAX_ELEMENTS", "more than 2 elements"),
    ],
)
def test_a_module_past_a_limit_is_refused(holder, limit, reason, monkeypatch):
    monkeypatch.setattr(holder, limit, 2)
    with pytest.raises(tl.errors.Error, match=reason):
        read_module(serialize(SUM))

"""Modules that are written as text: the ops that JAX does not write, and what is refused."""

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.formats.stablehlo.op_attributes import OP_ATTRIBUTES
from tensorlet.ops.stablehlo import translation
from tensorlet.ops.stablehlo.instruction import has_rule
from tests.support.jax_modules import call_module, serialize
from tests.support.ops import assert_close

X = np.float32([[4, 2], [2, 10]])
M, V, S, INT = "tensor<2x2xf32>", "tensor<2xf32>", "tensor<f32>", "tensor<i32>"
QUANTIZED = "tensor<2x2x!quant.uniform<i8:f32, 3.0:1>>"


def module(body, result=M, others=""):
    """`body` makes %y of the matrix %x. `$` stands for the prefix of the dialect."""
    text = f"func.func @main(%x: {M}) -> {result} {{ {body}\n return %y : {result} }} {others}"
    return serialize(text.replace("$", "stablehlo."))


def run(content, x=X, **attrs):
    return call_module(content, [x], [tl.float32], **attrs)[0].numpy()


def pair_of(op):
    return f"({{ ^bb0(%a: {S}, %b: {S}): %c = ${op} %a, %b : {S}\n $return %c : {S} }})"


FEATURES = f"""
    %v = $constant dense<[1.0, 4.0]> : {V}
    %t:3 = "$batch_norm_training"(%x, %v, %v) {{epsilon = 0.0 : f32, feature_index = 1}}
        : ({M}, {V}, {V}) -> ({M}, {V}, {V})
"""
CASES = {
    "batch_norm_inference": (
        f"""%v = $constant dense<[1.0, 4.0]> : {V}
        %y = "$batch_norm_inference"(%x, %v, %v, %v, %v) {{epsilon = 0.0 : f32, feature_index = 0}}
            : ({M}, {V}, {V}, {V}, {V}) -> {M}""",
        [[4, 2], [0, 16]],
    ),
    "batch_norm_training": (f"{FEATURES} %y = $abs %t#0 : {M}", [[2, 0], [0, 8]]),
    "batch_norm_grad": (
        f"""{FEATURES}
        %g:3 = "$batch_norm_grad"(%x, %v, %t#1, %t#2, %x) {{epsilon = 0.0 : f32, feature_index = 1}}
            : ({M}, {V}, {V}, {V}, {M}) -> ({M}, {V}, {V})
        %s = $broadcast %g#1, sizes = [2] : ({V}) -> {M}
        %y = $add %g#0, %s : {M}""",
        [[2, 8], [2, 8]],
    ),
    "cholesky and triangular_solve": (
        f"""%l = $cholesky %x, lower = true : {M}
        %y = "$triangular_solve"(%l, %x) {{left_side = true, lower = true, unit_diagonal = false,
            transpose_a = #stablehlo<transpose NO_TRANSPOSE>}} : ({M}, {M}) -> {M}""",
        [[2, 1], [0, 3]],
    ),
    "dot": (f"%y = $dot %x, %x : ({M}, {M}) -> {M}", X @ X),
    "einsum": (f'%y = $einsum %x, %x, config = "ij,ik->kj" : ({M}, {M}) -> {M}', X @ X),
    "map": (
        f"""%n = $negate %x : {M}
        %y = "$map"(%x, %n) {pair_of("subtract")} {{dimensions = array<i64: 0, 1>}}
            : ({M}, {M}) -> {M}""",
        2 * X,
    ),
    "if": (
        f"""%s = $slice %x [0:1, 0:1] : ({M}) -> tensor<1x1xf32>
        %p = $convert %s : (tensor<1x1xf32>) -> tensor<1x1xi1>
        %q = $reshape %p : (tensor<1x1xi1>) -> tensor<i1>
        %y = "$if"(%q) ({{ %n = $negate %x : {M}\n $return %n : {M} }}, {{ $return %x : {M} }})
            : (tensor<i1>) -> {M}""",
        -X,
    ),
    "tuples and tokens": (
        f"""%k = $after_all : !stablehlo.token
        %t = $tuple %k, %x : tuple<!stablehlo.token, {M}>
        %y = $get_tuple_element %t[1] : (tuple<!stablehlo.token, {M}>) -> {M}""",
        X,
    ),
    "all_reduce in one process": (
        f"""%y = "$all_reduce"(%x) {pair_of("add")}
            {{replica_groups = dense<0> : tensor<1x1xi64>}} : ({M}) -> {M}""",
        X,
    ),
    "quantised tensors": (
        f"""%q = $uniform_quantize %x : ({M}) -> {QUANTIZED}
        %s = $add %q, %q : {QUANTIZED}
        %y = $uniform_dequantize %s : ({QUANTIZED}) -> {M}""",
        [[6, 6], [6, 18]],
    ),
    "torch_index_select": (
        f"""%i = $constant dense<[1, 1]> : tensor<2xi32>
        %y = "$torch_index_select"(%x, %i) {{dim = 1, batch_dims = 0}}
            : ({M}, tensor<2xi32>) -> {M}""",
        X[:, [1, 1]],
    ),
    "workspace of an old custom call": (
        f"""%one = $constant dense<1> : {INT}
        %t = $custom_call @lapack_ssyevd(%one, %one, %one, %x)
            : ({INT}, {INT}, {INT}, {M}) -> tuple<{M}, {V}, {INT}, {M}>
        %w = $get_tuple_element %t[3] : (tuple<{M}, {V}, {INT}, {M}>) -> {M}
        %v = $get_tuple_element %t[1] : (tuple<{M}, {V}, {INT}, {M}>) -> {V}
        %y = $broadcast %v, sizes = [2] : ({V}) -> {M}""",
        [np.linalg.eigvalsh(X)] * 2,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_op_gives_what_the_specification_says(name):
    body, expected = CASES[name]
    assert_close(run(module(body)), np.float32(expected))


def test_every_op_of_every_version_has_a_rule():
    assert [name for name in OP_ATTRIBUTES if not has_rule(name.rpartition("_v")[0])] == []


def test_rng_draws_within_its_bounds():
    body = f"""%a = $constant dense<2.0> : {S}
        %b = $constant dense<3.0> : {S}
        %n = $constant dense<999> : tensor<1xi64>
        %y = $rng %a, %b, %n, distribution = UNIFORM
            : ({S}, {S}, tensor<1xi64>) -> tensor<999xf32>"""
    y = run(module(body, "tensor<999xf32>"))
    assert 2 <= y.min() < 2.1 and 2.9 < y.max() <= 3


def test_a_module_may_take_nothing():
    content = serialize(
        f"func.func @main() -> {S} {{ %y = stablehlo.constant dense<7.0> : {S}\n return %y : {S} }}"
    )
    assert call_module(content, [], [tl.float32])[0].numpy() == 7


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (f"%y = $custom_call @mine(%x) : ({M}) -> {M}", "'mine' cannot run"),
        (f"%y = $custom_call @xla_python_cpu_callback(%x) : ({M}) -> {M}", "calls Python code"),
        (
            f"""%h = $custom_call @SPMDFullToShardShape(%x) : ({M}) -> tensor<1x2xf32>
            %y = $custom_call @SPMDShardToFullShape(%h) : (tensor<1x2xf32>) -> {M}""",
            "for one device",
        ),
        (
            f"""%y = "$all_reduce"(%x) {pair_of("add")}
                {{replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>}} : ({M}) -> {M}""",
            "for one device",
        ),
        (
            f"""%n = $convert %x : ({M}) -> tensor<2x2xf8E3M4>
            %y = $convert %n : (tensor<2x2xf8E3M4>) -> {M}""",
            "the type f8E3M4",
        ),
        (f"%y = func.call @main(%x) : ({M}) -> {M}", "call themselves"),
    ],
    ids=lambda text: "" if "%" in text else text,
)
def test_what_cannot_run_is_refused_by_name(body, reason):
    with pytest.raises(tl.errors.UnimplementedError, match=reason):
        run(module(body))


def test_calls_that_unfold_to_too_many_ops_are_refused_at_once():
    def twice(callee):
        return f"""%h = func.call @{callee}(%x) : ({M}) -> {M}
            %y = func.call @{callee}(%h) : ({M}) -> {M}"""

    levels = translation.MAX_INLINED_OPERATIONS.bit_length()
    bodies = [*(twice(f"f{n + 1}") for n in range(levels)), f"%y = $abs %x : {M}"]
    others = (
        f"func.func @f{n}(%x: {M}) -> {M} {{ {body}\n return %y : {M} }}"
        for n, body in enumerate(bodies)
    )
    with pytest.raises(tl.errors.ResourceExhaustedError, match="with its calls inlined"):
        run(module(twice("f0"), others="\n".join(others)))


@pytest.mark.parametrize(
    ("x", "attrs", "reason"),
    [
        (X[:1], {}, r"argument_0_of_the_module.*\[1,2\] and \[2,2\]"),
        (X.astype(np.int32), {}, "takes float32 in place of int32"),
        (X, {"version": 11}, "its version is 11"),
        (X, {"platforms": ["CPU", "TPU"]}, "takes 0 arguments, not 1"),
    ],
)
def test_a_node_that_does_not_fit_its_module_says_why(x, attrs, reason):
    with pytest.raises(tl.errors.Error, match=reason):
        run(module(f"%y = $abs %x : {M}"), x, **attrs)

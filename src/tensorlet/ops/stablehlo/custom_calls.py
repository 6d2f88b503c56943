"""The rules of `custom_call` and `composite`, for what JAX and TensorFlow put there."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from tensorlet.core.dispatch import raw
from tensorlet.core.errors import NotFoundError, UnimplementedError, printable
from tensorlet.formats.stablehlo.program import TOKEN, TUPLE
from tensorlet.ops.stablehlo import linalg, structure
from tensorlet.ops.stablehlo.arrays import narrowed
from tensorlet.ops.stablehlo.control import unspecified, whole_shard
from tensorlet.ops.stablehlo.dims import Dim
from tensorlet.ops.stablehlo.instruction import Instruction, Rule, checked_axes, rule
from tensorlet.ops.stablehlo.lapack import lapack_call
from tensorlet.ops.stablehlo.random import random_bits_of
from tensorlet.ops.stablehlo.scalars import widening
from tensorlet.ops.stablehlo.sorting import sorted_along, top_k
from tensorlet.ops.stablehlo.values import Value, elementwise, measured

_TARGETS: dict[str, Rule] = {}
_REASONS = {
    r".*python.*callback.*|.*callback": "it calls Python code that is not in the file",
    r"xla\.sdy\..*": "it works on the shards of several devices; export for one device",
    r"(cu|hip|tpu|mosaic|__gpu|__cu|triton).*": "it needs a GPU or a TPU; export for the CPU too",
}
_ELEMENTWISE = {
    "chlo.acosh": "Acosh",
    "chlo.acos": "Acos",
    "chlo.asinh": "Asinh",
    "chlo.asin": "Asin",
    "chlo.atanh": "Atanh",
    "chlo.cosh": "Cosh",
    "chlo.erf": "Erf",
    "chlo.erfc": "Erfc",
    "chlo.sinh": "Sinh",
    "chlo.tan": "Tan",
}


def _target(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        _TARGETS.update(dict.fromkeys(names, function))
        return function

    return register


@rule("custom_call")
def _custom_call(op: Instruction, *operands: Any) -> Any:
    target, shapes = op.attrs["call_target_name"], op.integers("indices_of_shape_operands")
    operands = tuple(x for index, x in enumerate(operands) if index not in shapes)
    if target in _TARGETS:
        results = _TARGETS[target](op, *operands)
        return (
            [tuple(results)] if list(op.types) == [TUPLE] and isinstance(results, list) else results
        )
    if (results := lapack_call(op, target, operands)) is not None:
        return results
    reasons = (text for pattern, text in _REASONS.items() if re.fullmatch(pattern, target[:200]))
    raise UnimplementedError(
        f"{printable(target)!r} cannot run: {next(reasons, 'it has no kernel here')}"
    )


@rule("composite")
def _composite(op: Instruction, *operands: Any) -> Any:
    """Its decomposition defines it. Ours stand in only for the ops of the CHLO dialect."""
    name = op.attrs["name"]
    if name == "chlo.top_k":
        return _top_k(
            replace(op, attrs={"mhlo.attributes": op.attrs["composite_attributes"]}), *operands
        )
    if name in ("chlo.erf", "chlo.erfc"):
        return _elementwise(_ELEMENTWISE[name], op, *operands)
    if op.regions:
        raise UnimplementedError(f"the composite {printable(name)!r} has regions")
    return op.program.call(op.attrs["decomposition"], operands)


def _elementwise(op_type: str, op: Instruction, x: Value) -> Value:
    return elementwise(widening(getattr(raw, op_type)), x)


for _name, _op_type in _ELEMENTWISE.items():
    _target(_name.replace("chlo", "mhlo"))(partial(_elementwise, _op_type))


@_target(
    "Sharding",
    "LayoutConstraint",
    "annotate_device_placement",
    "MoveToDevice",
    "MoveToHost",
    "xla.sdy.FuncResultSharding",
    "xla.sdy.PropagationBarrier",
    "xla.sdy.ShardingGroup",
)
def _annotation(op: Instruction, *operands: Any) -> Any:
    return operands[0] if op.types else []


_target("SPMDFullToShardShape", "SPMDShardToFullShape")(whole_shard)


@_target("AllocateBuffer")
def _allocate_buffer(op: Instruction) -> Value:
    return unspecified(op, 0)


@_target("shape_assertion")
def _shape_assertion(op: Instruction, holds: Value, *numbers: Value) -> list[Any]:
    """Its message has `{0}` and so on in place of the numbers."""
    if holds.number is not True and op.program.checks_shapes:
        pieces = re.split(r"\{(\d)\}", op.attrs["error_message"])
        data = [
            numbers[int(x)].tensor if i % 2 else x.strip().encode(errors="replace")
            for i, x in enumerate(pieces)
        ]
        raw.Assert(holds.tensor, data)
    return []


@_target("tf.call_tf_function")
def _call_tf(op: Instruction, *operands: Any) -> list[Any]:
    called = op.program.host_functions[op.attrs["tf.backend_config"]["called_index"]]
    if called.function is None:
        raise NotFoundError(f"there is no function {called.name!r}")
    results = iter(structure.call(called.function, [x.tensor for x in operands if x is not None]))
    return [
        None if kind is TOKEN else measured(next(results), op.result_at(index).shape)
        for index, kind in enumerate(op.types)
    ]


@_target("mhlo.topk")
def _top_k(op: Instruction, x: Value) -> list[Value]:
    settings = op.attrs["mhlo.attributes"]
    return top_k(x, settings["k"], is_largest=settings.get("largest", True))


@_target("stablehlo.dynamic_top_k")
def _dynamic_top_k(op: Instruction, x: Value, count: Value) -> list[Value]:
    return top_k(x, *count.as_dims())


@_target("ApproxTopK", "stablehlo.dynamic_approx_top_k")
def _approximate_top_k(op: Instruction, *operands: Value) -> list[Value]:
    """It is exact here, as it is on XLA's CPU."""
    inputs, settings = [x for x in operands if x.rank], op.backend_config
    (axis,) = checked_axes([settings["reduction_dim"]], inputs[0].rank, "reduction_dim")
    count: Dim = settings["top_k"] if "top_k" in settings else operands[-1].as_dims()[0]
    if not settings.get("aggregate_to_topk", True):
        count = op.dims[axis]
    return [narrowed(y, axis, 0, count) for y in sorted_along(op.called(), inputs, axis, count)]


@_target("stablehlo.dynamic_reduce_window")
def _dynamic_reduce_window(op: Instruction, *operands: Value) -> list[Value]:
    names = ("window_dimensions", "window_strides", "base_dilations", "window_dilations", "padding")
    attrs = {name: x.as_dims() for name, x in zip(names, operands[-len(names) :])}
    op = replace(op, regions=[op.called()])
    return op.as_op("reduce_window", *operands[: -len(names)], **attrs)


@_target("stablehlo.dynamic_rng_bit_generator")
def _dynamic_rng_bit_generator(op: Instruction, state: Value, shape: Value) -> list[Value]:
    return random_bits_of(op, state, shape.as_dims())


@_target("LuDecomposition")
def _lu(op: Instruction, x: Value) -> list[Value]:
    return linalg.lu(x)


@_target("Qr")
def _qr(op: Instruction, x: Value) -> list[Value]:
    return linalg.householder(x)


@_target("ProductOfElementaryHouseholderReflectors")
def _householder_product(op: Instruction, packed: Value, tau: Value) -> Value:
    return linalg.householder_product(packed, tau)


@_target("Eigh")
def _eigh(op: Instruction, x: Value) -> list[Value]:
    return linalg.eigh(x, is_lower=not op.attrs["backend_config"].startswith("0"))

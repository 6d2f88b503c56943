"""The `Xla*` ops of older jax2tf exports. Each is a StableHLO op with its settings elsewhere."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from tensorlet.core.attrs import FunctionRef
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, NotFoundError
from tensorlet.core.registry import op
from tensorlet.core.shapes import Shape
from tensorlet.core.traits import Trait
from tensorlet.formats import wire
from tensorlet.formats.stablehlo.program import TensorType
from tensorlet.ops.stablehlo import linalg
from tensorlet.ops.stablehlo.arithmetic import convert
from tensorlet.ops.stablehlo.expanding import Expanding
from tensorlet.ops.stablehlo.instruction import Instruction, apply_rule, integer_number
from tensorlet.ops.stablehlo.values import Value, measured

_HINTS = ("precision_config", "indices_are_sorted")


class XlaOp(Expanding):
    ignored: ClassVar[tuple[str, ...]] = _HINTS

    def results(self, *inputs: Value) -> list[Value]:
        raise NotImplementedError

    def translate(self, inputs: Sequence[Any]) -> list[Any]:
        return [y.tensor for y in self.results(*(measured(x, x.spec.shape) for x in inputs))]

    def result_shapes(self) -> Sequence[Shape]:
        return [None] * len(self.signature.output_dtypes(self.attrs))

    def as_op(
        self, name: str, operands: Sequence[Value], regions: Sequence[Any], attrs: Mapping[str, Any]
    ) -> list[Value]:
        from tensorlet.ops.stablehlo import translation  # noqa: F401  (registers the rules)

        types = list(
            map(TensorType, self.signature.output_dtypes(self.attrs), self.result_shapes())
        )
        attrs = {key: x.as_dims() if isinstance(x, Value) else x for key, x in attrs.items()}
        return apply_rule(Instruction(name, attrs, types, list(map(_region, regions))), operands)


def _region(region: Any) -> Any:
    if isinstance(region, FunctionRef) and region.function is None:
        raise NotFoundError(f"there is no function {region.name!r}")
    return region.function if isinstance(region, FunctionRef) else region


def _dimension_numbers(message: bytes, fields: Mapping[int, str]) -> dict[str, Any]:
    """One of XLA's protos, all of whose fields are integers. A plural name is that of a list."""
    found: dict[str, list[int]] = {name: [] for name in fields.values()}
    for tag, _, position, end in wire.fields(message):
        if tag >> 3 not in fields:
            raise InvalidArgumentError(f"its dimension_numbers have the unknown field {tag >> 3}")
        while position < end:
            number, position = wire.read_varint(message, position)
            found[fields[tag >> 3]].append(number)
    return {name: x if name.endswith(("s", "map")) else (x or [0])[-1] for name, x in found.items()}


def _numbered(*names: str) -> dict[int, str]:
    return dict(enumerate(names, 1))


@op("XlaDot", "XlaDotV2", traits=Trait.HEAVY)
class XlaDot(XlaOp):
    dimension_numbers: bytes
    preferred_element_type: DType

    def results(self, *inputs: Value) -> list[Value]:
        kinds = ("contracting", "batching")
        fields = _numbered(
            *(f"{side}_{kind}_dimensions" for kind in kinds for side in ("lhs", "rhs"))
        )
        return self.as_op(
            "dot_general", inputs, (), _dimension_numbers(self.dimension_numbers, fields)
        )


@op("XlaEinsum", traits=Trait.HEAVY)
class XlaEinsum(XlaOp):
    equation: bytes

    def results(self, *inputs: Value) -> list[Value]:
        return self.as_op("einsum", inputs, (), {"einsum_config": self.equation})


@op("XlaConv", "XlaConvV2", traits=Trait.HEAVY)
class XlaConv(XlaOp):
    dimension_numbers: bytes
    preferred_element_type: DType
    batch_group_count: int = 1
    settings = range(2, 7)
    _FIELDS: ClassVar = {
        3: "kernel_input_feature_dimension",
        4: "kernel_output_feature_dimension",
        6: "kernel_spatial_dimensions",
        7: "input_batch_dimension",
        8: "input_feature_dimension",
        9: "output_batch_dimension",
        10: "output_feature_dimension",
        11: "input_spatial_dimensions",
        12: "output_spatial_dimensions",
    }

    def results(self, *inputs: Value) -> list[Value]:
        attrs = _dimension_numbers(self.dimension_numbers, self._FIELDS)
        attrs |= dict(
            zip(("window_strides", "padding", "lhs_dilation", "rhs_dilation"), inputs[2:])
        )
        attrs["feature_group_count"] = integer_number(inputs[-1])
        attrs["batch_group_count"] = self.batch_group_count
        return self.as_op("convolution", inputs[:2], (), attrs)


@op("XlaGather")
class XlaGather(XlaOp):
    dimension_numbers: bytes
    settings = (2,)
    _FIELDS = _numbered(
        "offset_dims",
        "collapsed_slice_dims",
        "start_index_map",
        "index_vector_dim",
        "operand_batching_dims",
        "start_indices_batching_dims",
    )

    def results(self, *inputs: Value) -> list[Value]:
        attrs = _dimension_numbers(self.dimension_numbers, self._FIELDS)
        return self.as_op("dynamic_gather", inputs, (), attrs)


@op("XlaScatter")
class XlaScatter(XlaOp):
    dimension_numbers: bytes
    update_computation: FunctionRef
    _FIELDS = _numbered(
        "update_window_dims",
        "inserted_window_dims",
        "scatter_dims_to_operand_dims",
        "index_vector_dim",
        "input_batching_dims",
        "scatter_indices_batching_dims",
    )

    def results(self, *inputs: Value) -> list[Value]:
        attrs = _dimension_numbers(self.dimension_numbers, self._FIELDS)
        return self.as_op("scatter", inputs, [self.update_computation], attrs)


@op("XlaReduce", "XlaVariadicReduce", "XlaVariadicReduceV2")
class XlaReduce(XlaOp):
    dimensions_to_reduce: tuple[int, ...]
    reducer: FunctionRef

    def results(self, *inputs: Value) -> list[Value]:
        return self.as_op(
            "reduce", inputs, [self.reducer], {"dimensions": self.dimensions_to_reduce}
        )


@op("XlaReduceWindow", traits=Trait.HEAVY)
class XlaReduceWindow(XlaOp):
    computation: FunctionRef
    settings = range(2, 7)

    def results(self, *inputs: Value) -> list[Value]:
        names = (
            "window_dimensions",
            "window_strides",
            "base_dilations",
            "window_dilations",
            "padding",
        )
        return self.as_op(
            "reduce_window", inputs[:2], [self.computation], dict(zip(names, inputs[2:]))
        )


@op("XlaSelectAndScatter")
class XlaSelectAndScatter(XlaOp):
    select: FunctionRef
    scatter: FunctionRef
    settings = range(1, 4)

    def results(self, *inputs: Value) -> list[Value]:
        attrs = dict(zip(("window_dimensions", "window_strides", "padding"), inputs[1:]))
        return self.as_op(
            "select_and_scatter", [inputs[0], *inputs[4:]], [self.select, self.scatter], attrs
        )


@op("XlaVariadicSort")
class XlaVariadicSort(XlaOp):
    comparator: FunctionRef
    ignored = ("is_stable",)
    settings = (-1,)

    def results(self, *inputs: Value) -> list[Value]:
        return self.as_op(
            "sort", inputs[:-1], [self.comparator], {"dimension": integer_number(inputs[-1])}
        )


@op("XlaSort", "XlaKeyValueSort")
class XlaSort(XlaOp):
    def results(self, *inputs: Value) -> list[Value]:
        def is_less(items: Sequence[Value]) -> list[Value]:
            attrs = {"comparison_direction": "LT", "compare_type": "TOTALORDER"}
            return self.as_op("compare", items[:2], (), attrs)

        return self.as_op("sort", inputs, [is_less], {"dimension": -1})


@op("XlaReducePrecision")
class XlaReducePrecision(XlaOp):
    exponent_bits: int
    mantissa_bits: int

    def results(self, *inputs: Value) -> list[Value]:
        bits = {"exponent_bits": self.exponent_bits, "mantissa_bits": self.mantissa_bits}
        return self.as_op("reduce_precision", inputs, (), bits)


@op("XlaSetDynamicDimensionSize")
class XlaSetDynamicDimensionSize(XlaOp):
    settings = (1,)

    def results(self, *inputs: Value) -> list[Value]:
        x, axis, size = inputs
        return self.as_op("set_dimension_size", [x, size], (), {"dimension": integer_number(axis)})


@op("XlaSelfAdjointEig")
class XlaSelfAdjointEig(XlaOp):
    lower: bool
    ignored = ("max_iter", "epsilon")

    def results(self, *inputs: Value) -> list[Value]:
        vectors, values = linalg.eigh(_matrices(*inputs), is_lower=self.lower)
        return [convert(values, vectors.dtype), vectors]


@op("XlaSvd")
class XlaSvd(XlaOp):
    ignored = ("max_iter", "epsilon", "precision_config")

    def results(self, *inputs: Value) -> list[Value]:
        return [convert(y, inputs[0].dtype) for y in linalg.svd(_matrices(*inputs), is_full=True)]


def _matrices(x: Value) -> Value:
    if x.rank < 2:
        raise InvalidArgumentError(f"{x} does not hold matrices")
    return x

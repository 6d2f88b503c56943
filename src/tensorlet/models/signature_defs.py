"""Converts between SignatureDef messages and Signatures."""

from collections.abc import Mapping
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import NotFoundError
from tensorlet.core.shapes import TensorShape
from tensorlet.formats import saved_model_names as names
from tensorlet.formats.tensor_proto import decode_dtype, decode_shape, encode_shape
from tensorlet.graph.graph import Graph
from tensorlet.models.signatures import Signature, TensorSpec

INIT_SIGNATURE = "__saved_model_init_op"
_INTERNAL_SIGNATURES = (INIT_SIGNATURE, "__saved_model_train_op")


def read_signatures(definitions: Mapping[str, Any], graph: Graph) -> dict[str, Signature]:
    def specs(infos: Mapping[str, Any]) -> dict[str, TensorSpec]:
        return {key: _read_spec(infos[key], graph) for key in sorted(infos)}

    return {
        key: Signature(specs(definition.inputs), specs(definition.outputs), definition.method_name)
        for key, definition in sorted(definitions.items())
        if key not in _INTERNAL_SIGNATURES
    }


def _read_spec(info: Any, graph: Graph) -> TensorSpec:
    shape = _shape_of(info)
    if info.HasField("coo_sparse"):
        sparse = info.coo_sparse
        values = sparse.values_tensor_name
        parts = sparse.indices_tensor_name, values, sparse.dense_shape_tensor_name
        return TensorSpec(values, _dtype(values, info, graph), shape, "sparse", parts)
    components = info.composite_tensor.components
    if not components:
        return TensorSpec(info.name, _dtype(info.name, info, graph), shape)
    type_spec = info.composite_tensor.type_spec
    layouts = {type_spec.SPARSE_TENSOR_SPEC: "sparse", type_spec.RAGGED_TENSOR_SPEC: "ragged"}
    layout: Any = layouts.get(type_spec.type_spec_class, "composite")
    values = components[1 if layout == "sparse" and len(components) > 1 else 0]
    # The state of both kinds of spec starts with the shape.
    for item in type_spec.type_state.tuple_value.values[:1]:
        if item.HasField("tensor_shape_value"):
            shape = TensorShape(decode_shape(item.tensor_shape_value))
    dtype = _dtype(values.name, values, graph)
    return TensorSpec(values.name, dtype, shape, layout, tuple(part.name for part in components))


def _shape_of(info: Any) -> TensorShape:
    return TensorShape(decode_shape(info.tensor_shape) if info.HasField("tensor_shape") else None)


def _dtype(name: str, info: Any, graph: Graph) -> DType:
    """Early files state no dtypes. A tensor that is missing fails only a run that needs it."""
    if info.dtype:
        return decode_dtype(info.dtype)
    try:
        return graph.output(name).dtype
    except NotFoundError:
        return dtypes.float32


def write_signature(signature: Signature, definition: Any) -> None:
    """Fills a SignatureDef from a signature of dense tensors."""
    definition.method_name = signature.method_name or names.PREDICT_METHOD_NAME
    for specs, infos in (
        (signature.inputs, definition.inputs),
        (signature.outputs, definition.outputs),
    ):
        for key, spec in specs.items():
            (infos[key].name,) = spec.components
            infos[key].dtype = spec.dtype.enum
            encode_shape(spec.shape.dims, infos[key].tensor_shape)

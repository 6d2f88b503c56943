"""The features of the `tf.Example` records that a model parses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.formats.examples import encode_example
from tensorlet.graph.operation import Operation, Output
from tensorlet.inputs import text
from tensorlet.inputs.ports import Port
from tensorlet.inputs.usage import nodes_after
from tensorlet.inputs.values import Value, converted

_PARSERS = ("ParseExample", "ParseExampleV2", "ParseSingleExample")


@dataclass(frozen=True)
class Feature:
    dtype: DType
    size: int = 1


def features_of(port: Port) -> dict[str, Feature]:
    """The features that the model reads from this input; none if it takes no Examples."""
    features: dict[str, Feature] = {}
    for op in nodes_after(port) if port.dtype is dtypes.string else ():
        if op.type in _PARSERS:
            attrs = op.attrs
            dense = zip(attrs["Tdense"], attrs["dense_shapes"])
            kinds = [
                *map(Feature, attrs["sparse_types"]),
                *(Feature(dtype, shape.num_elements() or 1) for dtype, shape in dense),
                *map(Feature, attrs.get("ragged_value_types", ())),
            ]
            keys = _keys(op, len(kinds))
            if len(keys) == len(kinds):
                features |= {key.decode(errors="replace"): kind for key, kind in zip(keys, kinds)}
    return features


def _keys(op: Operation, count: int) -> list[bytes]:
    """The sparse, dense and ragged keys, in that order."""
    if op.type == "ParseSingleExample":
        return [*op.attrs["sparse_keys"], *op.attrs["dense_keys"]]
    sources = op.inputs[2:5] if op.type == "ParseExampleV2" else op.inputs[2 : 2 + count]
    return [key for source in sources for key in _constant_items(source)]


def _constant_items(source: Output) -> list[bytes]:
    value = source.op.get_attr("value") if source.op.type == "Const" else source.spec.value
    return [] if value is None else value.ravel().tolist()


def encode(record: Mapping[str, Any], features: Mapping[str, Feature]) -> bytes:
    """Each value becomes the type that the model parses it as. None is a feature left out."""
    arrays = {
        name: converted(Value(text.json_array(value)), name, features[name].dtype).array
        for name, value in record.items()
        if value is not None and name in features
    }
    return encode_example(arrays)

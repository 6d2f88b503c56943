"""TensorFlow's ops within a model of Keras 2: by the name of a function, or as a NodeDef."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from tensorlet import image, linalg, math, nn, random, signal, strings
from tensorlet.core import nest, proto, registry
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import DataLossError
from tensorlet.everyday import arranging, clipping, creation, selecting
from tensorlet.graph import attr_values
from tensorlet.models.keras.layer import Layer, UnsupportedLayerError, layer

# Only these modules are ever searched for a function that a file names.
_NAMESPACES: dict[str, tuple[ModuleType, ...]] = {
    "": (arranging, clipping, creation, selecting, math, linalg),
    "math": (math, nn),
    "nn": (nn,),
    "linalg": (linalg, math),
    "image": (image,),
    "random": (random,),
    "signal": (signal,),
    "strings": (strings,),
}
SEARCHED_MODULES = {module.__name__ for modules in _NAMESPACES.values() for module in modules}
_CHANGED_IN_VERSION_2 = (".resize", ".resize_images", ".where", ".dropout")
_OLD_ARGUMENTS = {"keep_dims": "keepdims", "reduction_indices": "axis", "squeeze_dims": "axis"}


def _subscript(tensor: Any, slice_spec: Any, var: Any = None) -> Any:
    def entry(item: Any) -> Any:
        return slice(item["start"], item["stop"], item["step"]) if isinstance(item, dict) else item

    is_several = isinstance(slice_spec, list)
    return tensor[tuple(map(entry, slice_spec)) if is_several else entry(slice_spec)]


def _compare(function: Callable[..., Any], x: Any, other: Any = None) -> Any:
    if other is None:
        raise DataLossError("Keras did not store what it compares with; supply it in custom_layers")
    return function(x, other)


def _extract_patches(images: Any, sizes: Any, strides: Any, rates: Any, padding: str) -> Any:
    return raw.ExtractImagePatches(
        images, ksizes=sizes, strides=strides, rates=rates, padding=padding
    )


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "__operators__.add": math.add,
    "__operators__.eq": partial(_compare, math.equal),
    "__operators__.ne": partial(_compare, math.not_equal),
    "__operators__.getitem": _subscript,
    "div": lambda x, y: x // y if x.dtype.is_integer else x / y,
    "floor_div": math.floordiv,
    "image.extract_patches": _extract_patches,
    "image.resize_bilinear": lambda images, size, **attrs: raw.ResizeBilinear(
        images, size, **attrs
    ),
    "image.resize_nearest_neighbor": lambda images, size, **attrs: raw.ResizeNearestNeighbor(
        images, size, **attrs
    ),
    "math.mod": math.floormod,
    "math.scalar_mul": lambda scalar, x: scalar * x,
    "nn.local_response_normalization": lambda input, **attrs: raw.LRN(input, **attrs),
    "realdiv": math.divide,
}


def find_function(symbol: str) -> Callable[..., Any] | None:
    if symbol.startswith("compat.v1.") and symbol.endswith(_CHANGED_IN_VERSION_2):
        return None
    symbol = re.sub(r"^compat\.v\d\.", "", symbol)
    if symbol in _FUNCTIONS:
        return _FUNCTIONS[symbol]
    namespace, _, name = symbol.rpartition(".")
    for module in _NAMESPACES.get(namespace, ()) if not name.startswith("_") else ():
        found = vars(module).get(name)
        if callable(found) and not inspect.isclass(found) and hasattr(found, "__name__"):
            return found
    op_type = name if namespace == "raw_ops" else name.title().replace("_", "")
    if namespace in ("", "math", "nn", "raw_ops") and registry.find_signature(op_type):
        return getattr(raw, op_type)
    return None


class Operation(Layer):
    ignored = None
    casts_inputs = False

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        # Here `mask` is an argument like any other.
        return super().__call__(*arguments, keywords=options)


@layer("TFOpLambda", "SlicingOpLambda")
class TFOpLambda(Operation):
    function: str

    def prepare(self) -> None:
        self.apply = find_function(self.function)
        if self.apply is None:
            raise UnsupportedLayerError(f"tf.{self.function} is not supported")

    def call(self, *arguments: Any, keywords: dict[str, Any]) -> Any:
        assert self.apply is not None
        given = {
            _OLD_ARGUMENTS.get(key, key): value
            for key, value in keywords.items()
            if key != "name" and (value is not None or key == "slice_spec")
        }
        if "dim" in given and self.function.endswith(("expand_dims", "softmax", "l2_normalize")):
            given["axis"] = given.pop("dim")
        if self.function.endswith("matmul"):
            given = {key: value for key, value in given.items() if value is not False}
        return self.apply(*arguments, **given)


@layer("TensorFlowOpLayer")
class TensorFlowOpLayer(Operation):
    node_def: Any
    constants: Any = None
    """The values of the inputs that are not tensors, by position."""

    def prepare(self) -> None:
        from google.protobuf import json_format

        self.node = proto.NodeDef()
        try:
            json_format.ParseDict(self.node_def, self.node, ignore_unknown_fields=True)
        except json_format.ParseError as error:
            raise DataLossError(f"its node_def is damaged: {error}") from None
        if registry.find_signature(self.node.op) is None:
            raise UnsupportedLayerError(f"its op, {self.node.op!r}, is a custom one")

    def call(self, inputs: Any, keywords: dict[str, Any]) -> Any:
        signature = registry.signature_of(self.node.op)
        attrs = dict(signature.defaults) | {
            name: attr_values.decode_declared(signature.attrs[name], value, {})
            for name, value in self.node.attr.items()
            if name in signature.attrs
        }
        flat = nest.flatten(inputs)
        for position in sorted(self.constants or {}, key=int):
            flat.insert(int(position), self.constants[position])
        graph = self.translation.graph
        outputs = graph.add_operation(
            self.node.op, signature.group_inputs(flat, attrs), attrs
        ).outputs
        return outputs[0] if len(outputs) == 1 else list(outputs)

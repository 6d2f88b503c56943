"""TensorFlow's ops within a model of Keras 2: by the name of a function, or as a NodeDef."""

import inspect
import re
from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

from tensorlet import image, linalg, math, nn, random, signal, strings
from tensorlet.core import nest, proto, registry
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import DataLossError
from tensorlet.everyday import arranging, clipping, creation, selecting, version_1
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
_NOT_OPS = ("from_dlpack", "set_seed")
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


def _normalize_locally(input: Any, *settings: Any, **attrs: Any) -> Any:
    return raw.LRN(input, **dict(zip(("depth_radius", "bias", "alpha", "beta"), settings)), **attrs)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "__operators__.add": math.add,
    "__operators__.eq": partial(_compare, math.equal),
    "__operators__.ne": partial(_compare, math.not_equal),
    "__operators__.getitem": _subscript,
    "floor_div": math.floordiv,
    "image.extract_patches": _extract_patches,
    "math.mod": math.floormod,
    "math.scalar_mul": lambda scalar, x: scalar * x,
    "nn.local_response_normalization": _normalize_locally,
    "nn.lrn": _normalize_locally,
    "realdiv": math.divide,
    "scalar_mul": lambda scalar, x: scalar * x,
    # TensorFlow 2 has dropped these names.
    "depth_to_space": nn.depth_to_space,
    "image.resize_images": version_1.resize_images,
    "random_normal": random.normal,
    "random_uniform": random.uniform,
    "space_to_depth": nn.space_to_depth,
    **{name: getattr(version_1, name) for name in ("div", "to_float", "to_int32", "to_int64")},
    **{
        f"image.resize_{method}": getattr(version_1, f"resize_{method}")
        for method in ("area", "bicubic", "bilinear", "nearest_neighbor")
    },
    # And it has changed these.
    "compat.v1.image.resize": version_1.resize_images,
    "compat.v1.nn.dropout": version_1.dropout_v1,
    "compat.v1.where": version_1.where_v1,
}


def find_function(symbol: str) -> Callable[..., Any] | None:
    if symbol not in _FUNCTIONS:
        symbol = re.sub(r"^compat\.v\d\.", "", symbol)
    if symbol in _FUNCTIONS:
        return _FUNCTIONS[symbol]
    namespace, _, name = symbol.rpartition(".")
    for module in _NAMESPACES.get(namespace, ()) if not name.startswith("_") else ():
        found = vars(module).get(name)
        is_own = inspect.isfunction(found) and found.__module__ in SEARCHED_MODULES
        if is_own and name not in _NOT_OPS:
            return found
    op_type = name if namespace == "raw_ops" else name.title().replace("_", "")
    if namespace in ("", "math", "nn", "raw_ops") and registry.find_signature(op_type):
        return getattr(raw, op_type)
    return None


def call_function(
    symbol: str, function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]
) -> Any:
    """Calls what `find_function` has found, with the keywords of any version of TensorFlow."""
    given = {
        _OLD_ARGUMENTS.get(key, key): value
        for key, value in keywords.items()
        if key != "name" and (value is not None or key == "slice_spec")
    }
    if "dim" in given and symbol.endswith(("expand_dims", "softmax", "l2_normalize")):
        given["axis"] = given.pop("dim")
    if symbol.endswith("matmul"):
        given = {key: value for key, value in given.items() if value is not False}
    return function(*arguments, **given)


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
        return call_function(self.function, self.apply, arguments, keywords)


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

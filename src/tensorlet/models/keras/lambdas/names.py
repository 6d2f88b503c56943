"""What the global names in a stored function stand for.

A file does not hold a function's globals, so modules are known by the names that everyone gives
them. Only the tables here are ever searched.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from tensorlet import nn
from tensorlet.core import dtypes, registry
from tensorlet.core.dispatch import convert, raw
from tensorlet.everyday import arranging, creation, selecting, version_1
from tensorlet.everyday.support import lengths
from tensorlet.models.keras.activations import ACTIVATIONS
from tensorlet.models.keras.lambdas import backend, plain
from tensorlet.models.keras.layer import UnsupportedLayerError
from tensorlet.models.keras.layers.images import resized
from tensorlet.models.keras.layers.spatial import channels_first, channels_last
from tensorlet.models.keras.operations import arithmetic, arrays, neural
from tensorlet.models.keras.operations.of_tensorflow import call_function, find_function
from tensorlet.models.keras.upgrade import modern_activation
from tensorlet.models.keras.writer import Writer
from tensorlet.ops.gradient_support import cast

LIBRARIES = r"(keras|tf_keras|keras_applications|tensorflow)(\.|$)"

# Applied in order, to reach a path from `tf`, `keras`, `np` or `math`.
_SPELLINGS = {
    r"K\.(?=(activations|applications|backend|ops)\.)": "keras.",
    r"(K|KB|backend)\.": "keras.backend.",
    r"(ops|activations)\.": r"keras.\1.",
    r"(tensorflow|ktf|keras\.backend\.tf)\.": "tf.",
    r"(tf(\.compat\.v\d|\.python)?\.keras|tf_keras)\.": "keras.",
    r"keras\.ops\.(image|linalg|nn|numpy)\.": "keras.ops.",
    r"numpy\.": "np.",
}
_PUBLIC_MODULES = {
    r".*keras(?:\.src)?\.(?:legacy\.)?(activations|backend|ops)\b.*": r"keras.\1",
    r".*keras[._](?:src\.)?applications\.(\w+)": r"keras.applications.\1",
    r"tensorflow\.python\.ops\.(gen_)?array_ops(_stack)?": "tf",
    r"tensorflow\.python\.ops\.(?:gen_)?(math|nn|image)_(ops|impl|ops_impl)": r"tf.\1",
}
_DTYPES = """bfloat16 bool complex64 complex128 float16 float32 float64 int8 int16 int32 int64
    string uint8 uint16 uint32 uint64"""
_METHODS = {
    **{name.upper(): name for name in ("area", "bicubic", "bilinear", "gaussian")},
    **{name.upper(): name for name in ("lanczos3", "lanczos5", "mitchellcubic")},
    "NEAREST_NEIGHBOR": "nearest",
}
_TENSORFLOW_CONSTANTS = {
    **{f"{home}{x}": dtypes.as_dtype(x) for x in _DTYPES.split() for home in ("", "dtypes.")},
    **{f"image.ResizeMethod.{name}": method for name, method in _METHODS.items()},
    "newaxis": None,
}
_UNKNOWN = object()


def resolve(name: str, writer: Writer) -> Any:
    """A constant, or a function that adds ops."""
    path = name
    for pattern, replacement in _SPELLINGS.items():
        path = re.sub(f"^{pattern}", replacement, path)
    module, _, member = path.rpartition(".")
    if path.startswith("tf."):
        found = _of_tensorflow(path.removeprefix("tf."), writer)
    else:
        found = _members(module, writer).get(member, _UNKNOWN)
    if found is not _UNKNOWN:
        return found
    root = path.partition(".")[0]
    if root in ("tf", "keras", "np", "math"):
        raise UnsupportedLayerError(f"its function uses {name}, which is not supported")
    raise UnsupportedLayerError(f"its function uses {root!r}, which the file does not hold")


def public_name(module: str, name: str) -> str | None:
    """The path of a library's function, from the module that defines it. None for a user's."""
    for pattern, public in _PUBLIC_MODULES.items() if re.match(LIBRARIES, module) else ():
        if found := re.fullmatch(pattern, module):
            home = found.expand(public)
            if not home.startswith("tf"):
                return f"{home}.{name}"
            version = "tf.compat.v2" if name.endswith("_v2") else "tf.compat.v1"
            name = name.removesuffix("_v2").replace("resize_images", "resize")
            return f"{home.replace('tf', version)}.{name}"
    return None


def _members(module: str, writer: Writer) -> dict[str, Any]:
    if module == "keras.backend":
        return backend.functions(writer)
    if module == "keras.activations":
        found = {name: ACTIVATIONS[modern_activation(name, writer)] for name in ACTIVATIONS}
        return found | (
            {"relu": backend.functions(writer)["relu"]} if writer.generation < 3 else {}
        )
    if module == "keras.ops" and writer.generation >= 3:
        return _OPS | {"sparsemax": ACTIVATIONS[modern_activation("sparsemax", writer)]}
    if module.startswith("keras.applications."):
        application = module.removeprefix("keras.applications.")
        for mode, users in _PREPROCESSING.items():
            if application in users.split():
                return {"preprocess_input": partial(_preprocess, mode)}
    tables = {"": plain.BUILT_INS, "math": plain.MATH, "np": plain.NUMPY, "keras.random": _RANDOM}
    return tables.get(module, {})


def _of_tensorflow(symbol: str, writer: Writer) -> Any:
    bare = re.sub(r"^compat\.v\d\.", "", symbol)
    if bare in _TENSORFLOW_CONSTANTS:
        return _TENSORFLOW_CONSTANTS[bare]
    # Keras 2.2 on its own needs TensorFlow 1. Keras 2.3, and "2.2.4-tf", were used with both.
    if writer.is_standalone and writer.release < (2, 3) and symbol == bare:
        symbol = f"compat.v1.{symbol}"
    elif writer.release < (2, 3) or writer.is_standalone:
        if symbol == "image.resize":
            raise UnsupportedLayerError(
                "its function uses tf.image.resize, and the file does not say whether it means that"
                " of TensorFlow 1 or 2"
            )
        if symbol in _OF_EITHER_VERSION:
            return _OF_EITHER_VERSION[symbol]
    function = find_function(symbol)
    signature = registry.find_signature(getattr(function, "__name__", ""))
    if function is None or (signature and not _only_computes(signature)):
        return _UNKNOWN
    return lambda *arguments, **keywords: call_function(symbol, function, arguments, keywords)


def _only_computes(signature: Any) -> bool:
    may_name_files = any(argument.dtype is dtypes.string for argument in signature.inputs)
    return not (signature.is_stateful or may_name_files)


def _where_of_either(condition: Any, x: Any = None, y: Any = None, name: Any = None) -> Any:
    if x is not None and convert(condition).rank == 1 < convert(x).rank:
        raise TypeError("a vector chooses rows in TensorFlow 1, and columns in 2")
    return selecting.where(condition, x, y)


def _dropout_of_either(x: Any, *, keep_prob: Any = None, rate: Any = None, **others: Any) -> Any:
    return version_1.dropout_v1(x, keep_prob, rate=rate, **others)


_OF_EITHER_VERSION = {"where": _where_of_either, "nn.dropout": _dropout_of_either}

_PREPROCESSING = {
    "caffe": "resnet resnet50 vgg16 vgg19",
    "tf": "inception_resnet_v2 inception_v3 mobilenet mobilenet_v2 nasnet resnet_v2 xception",
    "torch": "densenet",
    "none": "convnext efficientnet efficientnet_v2 mobilenet_v3 regnet resnet_rs",
}


def _preprocess(mode: str, x: Any, data_format: str | None = None) -> Any:
    if mode in ("none", "tf"):
        return x if mode == "none" else x / 127.5 - 1
    if data_format == "channels_first":
        return channels_first(_preprocess(mode, channels_last(x)))
    if mode == "torch":
        return (x / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return raw.ReverseV2(x, [-1]) - [103.939, 116.779, 123.68]


def _resize(images: Any, *others: Any, data_format: str | None = None, **options: Any) -> Any:
    if data_format == "channels_first":
        return channels_first(_resize(channels_last(images), *others, **options))
    return resized(images, *others, **options)


def _arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    bounds = [0, start] if stop is None else [start, stop]
    found = creation.range(*arithmetic.alike(*bounds, 1 if step is None else step))
    return found if dtype is None else cast(found, dtypes.as_dtype(dtype))


def _filled(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return creation.fill(shape, cast(fill_value, dtypes.as_dtype(dtype or dtypes.float32)))


_AS_NODES = arithmetic.FUNCTIONS | arrays.FUNCTIONS | neural.FUNCTIONS
# As nodes of a model, the first few take their arguments in another order.
_OPS: dict[str, Callable[..., Any]] = _AS_NODES | {
    "average": lambda x, axis=None, weights=None: _AS_NODES["average"](x, weights, axis),
    "einsum": lambda subscripts, *xs: _AS_NODES["einsum"](*xs, subscripts=subscripts),
    "pad": lambda x, pad_width, mode="constant", constant_values=None: _AS_NODES["pad"](
        x, constant_values, pad_width=pad_width, mode=mode
    ),
    "resize": _resize,
    "arange": _arange,
    "eye": lambda N, M=None, *, dtype=None: creation.eye(N, M, dtype=dtype or dtypes.float32),
    "full": _filled,
    "ndim": lambda x: convert(x).rank,
    "ones": lambda shape, dtype=None: _filled(shape, 1, dtype),
    "rms_normalization": _AS_NODES["rms_norm"],
    "shape": lambda x: lengths(convert(x), "a shape"),
    "size": lambda x: arranging.size(x),
    "zeros": lambda shape, dtype=None: _filled(shape, 0, dtype),
}
_RANDOM: dict[str, Callable[..., Any]] = {
    "dropout": lambda inputs, rate, noise_shape=None, seed=None: nn.dropout(
        inputs, rate, noise_shape, seed
    ),
    "normal": backend.FUNCTIONS["random_normal"],
    "uniform": backend.FUNCTIONS["random_uniform"],
}

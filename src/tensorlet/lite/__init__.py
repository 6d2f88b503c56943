"""A drop-in for the Python interpreter of LiteRT (TensorFlow Lite)."""

from tensorlet.lite import experimental
from tensorlet.lite.errors import (
    AllocateTensorsRequiredError,
    InvalidTensorDataCountError,
    InvalidTensorIndexError,
    InvokeRequiredError,
    ModelLoadError,
)
from tensorlet.lite.experimental import OpResolverType, load_delegate
from tensorlet.lite.interpreter import Interpreter, SignatureRunner
from tensorlet.lite.tensors import Quantization, Tensor

__all__ = [
    "AllocateTensorsRequiredError",
    "Interpreter",
    "InvalidTensorDataCountError",
    "InvalidTensorIndexError",
    "InvokeRequiredError",
    "ModelLoadError",
    "OpResolverType",
    "Quantization",
    "SignatureRunner",
    "Tensor",
    "experimental",
    "load_delegate",
]

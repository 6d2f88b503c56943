"""A drop-in for the Python interpreter of LiteRT (TensorFlow Lite)."""

from tensorlet.lite import experimental
from tensorlet.lite.compiled_model import CompiledModel
from tensorlet.lite.errors import (
    AllocateTensorsRequiredError,
    InvalidTensorDataCountError,
    InvalidTensorIndexError,
    InvokeRequiredError,
    ModelLoadError,
)
from tensorlet.lite.experimental import OpResolverType, load_delegate
from tensorlet.lite.interpreter import Interpreter, InterpreterWithCustomOps, SignatureRunner
from tensorlet.lite.options import (
    CpuKernelMode,
    CpuOptions,
    Environment,
    EnvironmentOptions,
    GpuOptions,
    HardwareAccelerator,
    Options,
)
from tensorlet.lite.tensor_buffer import TensorBuffer
from tensorlet.lite.tensors import Quantization, Tensor

__all__ = [
    "AllocateTensorsRequiredError",
    "CompiledModel",
    "CpuKernelMode",
    "CpuOptions",
    "Environment",
    "EnvironmentOptions",
    "GpuOptions",
    "HardwareAccelerator",
    "Interpreter",
    "InterpreterWithCustomOps",
    "InvalidTensorDataCountError",
    "InvalidTensorIndexError",
    "InvokeRequiredError",
    "ModelLoadError",
    "OpResolverType",
    "Options",
    "Quantization",
    "SignatureRunner",
    "Tensor",
    "TensorBuffer",
    "experimental",
    "load_delegate",
]

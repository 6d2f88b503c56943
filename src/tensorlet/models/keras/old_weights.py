"""Brings the weights of Keras 1, Theano and cuDNN into today's layout."""

import re

import numpy as np

from tensorlet.core.spec import Array
from tensorlet.models.keras.layer import Layer

# Keras 1 keeps three arrays for each gate. These are the stored gates in today's order.
_GATE_ORDER = {"LSTMCell": (0, 2, 1, 3), "ConvLSTMCell": (0, 2, 1, 3), "GRUCell": (0, 1, 2)}
_CONVOLUTION = re.compile(r"Conv\dD(Transpose)?|ConvLSTMCell")


def stored_counts(layer: Layer) -> tuple[int, int]:
    """How many trainable and how many fixed arrays the file holds for the layer itself."""
    if _has_separate_gates(layer):
        return 3 * len(_GATE_ORDER[layer.class_name]), 0
    return len(layer.trainable_weights()), len(layer.fixed_weights())


def modern_values(layer: Layer, values: list[Array]) -> list[Array]:
    is_convolution = _CONVOLUTION.fullmatch(layer.class_name)
    if layer.writer.generation == 1 and (is_convolution or layer.class_name == "SeparableConv2D"):
        values = [_keras_1_kernel(layer, x) if x.ndim > 2 else x for x in values]
    if _has_separate_gates(layer):
        gates = _GATE_ORDER[layer.class_name]
        values = [np.concatenate([values[3 * g + part] for g in gates], -1) for part in range(3)]
    if layer.writer.is_theano and is_convolution:
        # Theano convolves, where all others correlate.
        values = [np.flip(x, tuple(range(x.ndim - 2))) if x.ndim > 2 else x for x in values]
    if layer.class_name in ("LSTMCell", "GRUCell") and len(values) == 3:
        kernel, _, bias = values
        if bias.shape == (2 * kernel.shape[-1],):
            values = from_cudnn(*values, gates=len(_GATE_ORDER[layer.class_name]))
    return [np.asarray(value, order="C") for value in values]


def _has_separate_gates(layer: Layer) -> bool:
    is_old = layer.writer.generation == 1 and layer.class_name in _GATE_ORDER
    return is_old and layer.config.get("consume_less") != "gpu"


def _keras_1_kernel(layer: Layer, kernel: Array) -> Array:
    if layer.class_name == "Conv1D":
        if kernel.shape[:2] == (layer.config["kernel_size"], 1):
            return kernel[:, 0]
        return kernel[..., 0].transpose(2, 1, 0)  # Keras 1.0 has (out, in, length, 1).
    if layer.config.get("data_format") == "channels_first":
        kernel = kernel.transpose(*range(2, kernel.ndim), 1, 0)
    return kernel.swapaxes(-1, -2) if layer.class_name.endswith("Transpose") else kernel


def from_cudnn(kernel: Array, recurrent: Array, bias: Array, *, gates: int) -> list[Array]:
    """cuDNN holds each gate's matrix transposed, in the shape of the plain one, and two biases."""

    def untransposed(matrix: Array) -> Array:
        blocks = np.hsplit(matrix, gates)
        return np.hstack([block.reshape(block.shape[::-1]).T for block in blocks])

    biases = bias.reshape(2, -1)
    return [untransposed(kernel), untransposed(recurrent), biases if gates == 3 else biases.sum(0)]

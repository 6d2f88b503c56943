"""Layers that treat masks as in Keras 2: merges join them with "and", and RNNs hand them on."""

import functools
from typing import Any

import keras
from keras.src.backend.common.masking import get_keras_mask

from tensorlet.compat._keras import starting
from tensorlet.core.dispatch import raw

_MARK = "_follows_keras_2"
_OVER_STEPS = (
    "Bidirectional ConvLSTM1D ConvLSTM2D ConvLSTM3D GRU LSTM RNN SimpleRNN TimeDistributed"
)


def variants(mixin: type, names: str) -> dict[str, type]:
    """Subclasses under the same names, so that a saved model keeps what sets them apart."""
    register = keras.saving.register_keras_serializable("tensorlet")
    members = {"__module__": __name__}
    return {x: register(type(x, (mixin, getattr(keras.layers, x)), members)) for x in names.split()}


class _HandsOnMask:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.supports_masking = True


class _JoinsMasksWithAnd:
    def call(self, inputs: Any) -> Any:
        unmasked = [raw.Identity(keras.ops.convert_to_tensor(x)) for x in inputs]
        return super().call(unmasked)  # type: ignore[misc]

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        present = [item for item in mask or () if item is not None]
        return functools.reduce(keras.ops.logical_and, present) if present else None


class _ConcatenatesMasksWithAnd(_JoinsMasksWithAnd):
    axis: int

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        rank = len(inputs[0].shape)
        if self.axis % rank == rank - 1 or all(item is None for item in mask or ()):
            return super().compute_mask(inputs, mask)
        parts = [
            keras.ops.ones_like(x[..., 0], "bool") if item is None else item
            for x, item in zip(inputs, mask)
        ]
        return keras.ops.concatenate(parts, self.axis % rank)


HANDING_ON_MASKS = variants(_HandsOnMask, _OVER_STEPS)
_OF_KERAS_2 = {
    **HANDING_ON_MASKS,
    **variants(_JoinsMasksWithAnd, "Add Average Maximum Minimum Multiply Subtract"),
    **variants(_ConcatenatesMasksWithAnd, "Concatenate"),
}


def note_generation(layer: Any) -> None:
    """For a layer that is being made."""
    kind = type(layer)
    if starting.is_for_keras_2() and kind in getattr(
        _OF_KERAS_2.get(kind.__name__), "__bases__", ()
    ):
        vars(layer)[_MARK] = True


def settle_class(layer: Any, inputs: Any) -> None:
    """Without masks it stays Keras's own layer, so that any back end opens the saved model."""
    if _MARK not in vars(layer) or not getattr(layer, "return_sequences", True):
        return
    if any(get_keras_mask(x) is not None for x in keras.tree.flatten(inputs)):
        layer.__class__ = _OF_KERAS_2[type(layer).__name__]
        layer.supports_masking = True
        del vars(layer)[_MARK]

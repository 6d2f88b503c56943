"""Which Keras wrote a file. Where a meaning has changed over time, this decides."""

import re
from typing import Any

from tensorlet.core.dataclasses import dataclass
from tensorlet.formats.keras.containers import KerasFile
from tensorlet.formats.keras.weights import ListedWeights

TFJS_BACKEND = "TensorFlow.js"

_KEYS_OF_KERAS_1 = {"nb_filter", "border_mode", "W_regularizer", "inner_activation", "input_dtype"}
_KEYS_OF_KERAS_3 = {"batch_shape", "keras_history"}


@dataclass(frozen=True)
class Writer:
    release: tuple[int, int]
    """The first two numbers of its version."""
    is_theano: bool = False
    is_standalone: bool = False
    """Whether it is Keras up to 2.3, which was not yet a part of TensorFlow."""
    dim_ordering: str | None = None
    """Keras 1 has one setting for all layers, and only some of them store it."""
    is_tfjs: bool = False
    """Whether the file is for TensorFlow.js, whose layers differ from Keras's in a few points."""

    @property
    def generation(self) -> int:
        return max(self.release[0], 1)

    @property
    def unites_masks(self) -> bool:
        """Whether a merged step counts if any input has it, and not only if all do."""
        return self.release >= (3, 4)

    @property
    def zeroes_masked_shares(self) -> bool:
        """Whether a softmax over nothing but masked logits gives zeros, and not equal shares."""
        return self.release >= (3, 10)

    @property
    def passes_masks_over_steps(self) -> bool:
        """Whether recurrent layers and TimeDistributed hand their input's mask on."""
        return self.release < (3, 16)

    @property
    def hands_on_given_masks(self) -> bool:
        """Whether a result carries the mask given as an argument, and not that of the input."""
        return not (3, 0) <= self.release < (3, 11)

    @property
    def keeps_masks_in_casts(self) -> bool:
        """Whether an input still has its mask after it is cast to a layer's dtype."""
        return not (3, 0) <= self.release < (3, 14)

    @property
    def stores_default_arguments(self) -> bool:
        """Whether a call's `training` is in the file even if the user did not pass it."""
        return (3, 0) <= self.release < (3, 16)


def identify_writer(file: KerasFile) -> Writer:
    keys = _all_keys(file.config)
    found = re.match(r"(\d{1,4})\.(\d{1,4})", file.version or "")
    if found:
        major, minor = int(found[1]), int(found[2])
    else:
        major = 1 if keys.keys() & _KEYS_OF_KERAS_1 else 3 if keys.keys() & _KEYS_OF_KERAS_3 else 2
        minor = _minor_of_keras_3(keys) if major == 3 else 4
    is_theano = file.backend == "theano"
    if file.backend is None and major <= 1 and isinstance(file.weights, ListedWeights):
        # Keras 1 does not store its back end, but only TensorFlow's names end in an index.
        names = [weight.name for layer in file.weights.layers.values() for weight in layer]
        is_theano = not any(name.endswith(":0") for name in names)
    is_standalone = (major, minor) < (2, 4) and not (file.version or "").endswith("-tf")
    is_tfjs = file.backend == TFJS_BACKEND
    return Writer((major, minor), is_theano, is_standalone, keys.get("dim_ordering"), is_tfjs)


def _minor_of_keras_3(keys: dict[str, Any]) -> int:
    """Its JSON has no version. 3.15 added the first key, and 3.16 stopped writing the others."""
    return 16 if "input_axes" in keys and not keys.keys() & {"mask", "build_input_shape"} else 15


def _all_keys(config: Any) -> dict[str, Any]:
    """The keys at any depth, each with one of its values."""
    keys: dict[str, Any] = {}
    pending = [config]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            keys.update(item)
            pending += item.values()
        elif isinstance(item, list):
            pending += item
    return keys

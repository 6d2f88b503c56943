"""Brings the class names, keys and defaults of older configs up to date."""

import re
from typing import Any

from tensorlet.models.keras.writer import Writer

Config = dict[str, Any]

_CLASS_NAMES = {
    r"(?:Atrous)?Convolution(\dD)": r"Conv\1",
    r"Convolution(\dD)Transpose": r"Conv\1Transpose",
    r"Deconv(?:olution)?(\dD)": r"Conv\1Transpose",
    r"SeparableConvolution(\dD)": r"SeparableConv\1",
    r"(Global)?MaxPool(\dD)": r"\1MaxPooling\2",
    r"(Global)?AvgPool(\dD)": r"\1AveragePooling\2",
    r"(?:Sync)?BatchNormalization(?:V\d)?": "BatchNormalization",
    r"(?:Unified|CuDNN)(LSTM|GRU)": r"\1",
    "TimeDistributedDense": "Dense",
    "GroupQueryAttention": "GroupedQueryAttention",
    "Model": "Functional",
}
_KEYS = {
    "batch_input_shape": "batch_shape",
    "bias": "use_bias",
    "border_mode": "padding",
    "nb_filter": "filters",
    "filter_length": "kernel_size",
    "subsample": "strides",
    "subsample_length": "strides",
    "stride": "strides",
    "atrous_rate": "dilation_rate",
    "pool_length": "pool_size",
    "inner_activation": "recurrent_activation",
    "input_dtype": "dtype",
    "vocab_size": "vocabulary_size",
    "dim_ordering": "data_format",
}
_HAS_UNITS = ("Dense", "MaxoutDense", "SimpleRNN", "GRU", "LSTM")
_DROPOUTS = ("", ""), ("Gaussian", ""), ("Spatial", "1D"), ("Spatial", "2D"), ("Spatial", "3D")
_KEYS_BY_CLASS = {
    **{name: {"output_dim": "units"} for name in _HAS_UNITS},
    **{f"{kind}Dropout{rank}": {"p": "rate"} for kind, rank in _DROPOUTS},
    "GaussianNoise": {"sigma": "stddev"},
    "LeakyReLU": {"alpha": "negative_slope"},
    "UpSampling1D": {"length": "size"},
    "CategoryEncoding": {"max_tokens": "num_tokens"},
    "Discretization": {"bins": "bin_boundaries"},
    "IntegerLookup": {
        "max_values": "max_tokens",
        "mask_value": "mask_token",
        "oov_value": "oov_token",
    },
    "MultiHeadAttention": {"softmax_robust_masking": "robust_masking"},
}
_VALUES = {
    "data_format": {"tf": "channels_last", "th": "channels_first", "default": "channels_last"},
    "output_mode": {"binary": "multi_hot", "tf-idf": "tf_idf"},
}
_KERNEL_LENGTHS = (("nb_row", "nb_col"), ("kernel_dim1", "kernel_dim2", "kernel_dim3"))
_OLD_ACTIVATIONS = {"softmax_v2": "softmax", "log_softmax_v2": "log_softmax"}
_ONLY_OF_TENSORFLOW = ("AdditiveAttention", "Attention", "LayerNormalization", "Normalization")
# Names such as `swish` and `mish`, which everyone defines alike, are left out.
_FIRST_RELEASES = {
    "MultiHeadAttention": (2, 4),
    "UnitNormalization": (2, 9),
    "GroupNormalization": (2, 11),
    "RMSNormalization": (3, 9),
    "ReversibleEmbedding": (3, 12),
    "TernaryDense": (3, 16),
    "gelu": (2, 4),
    **dict.fromkeys(("celu", "glu", "hard_shrink", "soft_shrink", "squareplus"), (3, 0)),
    **dict.fromkeys(("hard_tanh", "sparsemax", "threshold"), (3, 0)),
}


def upgraded(class_name: str, stored: Config, writer: Writer) -> tuple[str, Config]:
    """A layer's class and config, as Keras 3 would spell them."""
    config = dict(stored)
    if class_name.startswith("CuDNN"):
        config |= {"activation": "tanh", "recurrent_activation": "sigmoid"}
        if class_name == "CuDNNGRU":
            config["reset_after"] = True
    class_name = modern_class_name(class_name)
    if writer.dim_ordering and class_name.endswith(("2D", "3D")):
        config.setdefault("dim_ordering", writer.dim_ordering)
    for old, new in (_KEYS | _KEYS_BY_CLASS.get(class_name, {})).items():
        if old in config:
            config[new] = config.pop(old)
    for key, values in _VALUES.items():
        if isinstance(config.get(key), str):
            config[key] = values.get(config[key], config[key])
    for keys in _KERNEL_LENGTHS:
        if keys[0] in config:
            config["kernel_size"] = [config.pop(key, None) for key in keys]
    if class_name in ("GRU", "GRUCell"):
        config.setdefault("reset_after", False)
    if class_name == "RNN" and writer.is_tfjs and isinstance(config.get("cell"), dict):
        # TensorFlow.js repeats the settings of the cell.
        repeated = set(config["cell"].get("config") or ()) - {"name", "trainable", "dtype"}
        config = {key: value for key, value in config.items() if key not in repeated}
    if class_name.startswith("ZeroPadding") and writer.generation == 1:
        config["padding"] = _paired_padding(class_name, config.get("padding"))
    return class_name, config


def modern_class_name(class_name: str) -> str:
    for pattern, modern in _CLASS_NAMES.items():
        if found := re.fullmatch(pattern, class_name):
            return found.expand(modern)
    return class_name


def modern_activation(name: str, writer: Writer) -> str:
    if name == "hard_sigmoid" and writer.generation < 3:
        return "hard_sigmoid_of_keras_2"
    if name == "sparsemax" and writer.release < (3, 16):
        return "sparsemax_before_3_16"
    return _OLD_ACTIVATIONS.get(name, name)


def is_later_than(name: str, writer: Writer) -> bool:
    """Whether Keras had no such layer or activation yet, which makes it a user's."""
    if name in _ONLY_OF_TENSORFLOW and writer.is_standalone:
        return True
    return writer.release < _FIRST_RELEASES.get(name, (0, 0))


def _paired_padding(class_name: str, padding: Any) -> Any:
    """Keras 1 also takes the four sides in a row, or the sides by name."""
    if isinstance(padding, dict):
        sides = (
            ("left", "right") if class_name.endswith("1D") else ("top", "bottom", "left", "right")
        )
        padding = [padding.get(f"{side}_pad", 0) for side in sides]
    if isinstance(padding, list) and len(padding) == 4:
        return [padding[:2], padding[2:]]
    return padding


def upgraded_model(class_name: str, stored: Any) -> tuple[str, Any]:
    """Up to Keras 2.2 the config of a Sequential is just the list of its layers."""
    if class_name != "Sequential" or not isinstance(stored, list):
        return class_name, stored
    match stored:
        case [{"class_name": "Merge", "config": {"layers": list()}}, *_]:
            return "Functional", _with_branches(stored)
    return class_name, {"layers": stored}


def _with_branches(sequence: list[Config]) -> Config:
    """A Sequential of Keras 1 may start with a Merge that holds a model for each input."""
    layers: list[Config] = []
    inputs: list[Any] = []

    def add(entry: Config, sources: list[Any]) -> list[Any]:
        name = entry["config"]["name"]
        layers.append({**entry, "name": name, "inbound_nodes": [sources] if sources else []})
        return [name, 0, 0]

    def add_chain(chain: list[Config]) -> list[Any]:
        first = dict(chain[0]["config"])
        if chain[0]["class_name"] == "Merge":
            sources = [add_chain(branch["config"]) for branch in first.pop("layers")]
        else:
            config = {key: first.get(key) for key in ("batch_input_shape", "input_dtype")}
            config["name"] = f"input_{len(inputs)}" if inputs else "input"
            sources = [add({"class_name": "InputLayer", "config": config}, [])]
            inputs.extend(sources)
        for entry in {**chain[0], "config": first}, *chain[1:]:
            sources = [add(entry, sources)]
        return sources[0]

    output = add_chain(sequence)
    return {"layers": layers, "input_layers": inputs, "output_layers": [output]}

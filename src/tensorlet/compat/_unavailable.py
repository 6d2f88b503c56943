"""Stand-ins for the parts of TensorFlow that tensorlet lacks.

Packages import such names for training code that they never reach. So one can be imported, named in
an annotation, subclassed or used as a key, and only calling it raises.
"""

import abc
import re
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, NoReturn

from tensorlet.core import registry
from tensorlet.core.errors import UnimplementedError

_SAVE_IT = "Build and train the model with TensorFlow or Keras, save it, and load the file here."
_USE_DATASETS = "Read the input with tf.data."
_USE_KERAS = "Build the model with tf.keras."
_EXPORT_IT = "Export the model with TensorFlow, and load the folder with tf.saved_model.load."
_ADVICE = {
    r"train\.(\w*(Queue|queue|batch|producer|limit_epochs)\w*|Coordinator)": _USE_DATASETS,
    r"queue\..*|(io\.)?\w*(Queue|QueueBase|Reader|ReaderBase)": _USE_DATASETS,
    r"data\.experimental\.service.*": "Read the dataset in this process.",
    r"data\..*": "Write this step with the methods of tf.data.Dataset, or with from_generator.",
    r"(distribute|tpu|dtensor|experimental\.dtensor)\b.*|train\.(Server|Cluster|Sync|replica)\w*": (
        "Programs run on one machine's CPU; use tf.distribute.get_strategy()."
    ),
    r"keras\b.*": "Keras 3 has nothing with its meaning; load_model still opens files that use it.",
    r"estimator\b.*": _EXPORT_IT,
    r"feature_column\b.*": "Use Keras's preprocessing layers, or tf.saved_model.load an export.",
    r"contrib\b.*": f"It was removed in TensorFlow 2. {_EXPORT_IT}",
    r"examples\b.*": "It was removed in TensorFlow 2; keras.datasets has its data sets.",
    r"layers\b.*|nn\.(\w*rnn\w*|RNN\w*).*": _USE_KERAS,
    r"(losses|metrics)\b.*": "Use keras.losses and keras.metrics.",
    r"train\.\w*(Optimizer|decay\w*)": "Use keras.optimizers, with tf.GradientTape.",
    r"train\.\w*(Hook|Session\w*|Supervisor|Scaffold)": "Run the steps in a tf.Session.",
    r"lite\b.*": "Convert the model with TensorFlow, and run the .tflite file here.",
    r"experimental\.numpy\b.*": "keras.ops has NumPy's functions for tensors.",
    r"(experimental\.)?(\w*ExtensionType\w*|extension_type.*)": "Use a NamedTuple of tensors.",
    r"linalg\.LinearOperator.*": "Use dense matrices, with tf.linalg's functions.",
    r"distributions\b.*": "tf.random draws from the usual distributions.",
    r"autodiff\.ForwardAccumulator": "Use tf.GradientTape.",
    r"load_\w*library": "tl.register_op supplies an op as a NumPy function.",
    r"(profiler|mlir|xla|sysconfig|autograph)\b.*": "It concerns TensorFlow itself; omit it.",
    r"test\..*": "Use unittest or pytest, with numpy.testing.",
    r"(python|core|tools|__internal__)\b.*": "It is private; use its public name.",
}
"""By the pattern of a name without its version. The first that matches holds."""


def advice_for(path: str) -> str:
    """What a program can do without `tf.<path>`."""
    path = path.removeprefix("v1.")
    for pattern, advice in _ADVICE.items():
        if re.fullmatch(pattern, path):
            return advice
    wanted = path.rpartition(".")[2].replace("_", "").lower()
    if ops := [op for op in registry.supported_ops() if re.sub(r"v\d$", "", op.lower()) == wanted]:
        return f"Its op runs: call tf.raw_ops.{max(ops)}."
    return "Write it with other functions or tf.raw_ops, or run it in tf.numpy_function."


class NotOfferedError(UnimplementedError, NotImplementedError):
    """Something was used that only TensorFlow has."""


def refuse(what: str, advice: str = _SAVE_IT) -> NoReturn:
    raise NotOfferedError(f"tensorlet does not offer {what}. {advice}")


class Union(abc.ABCMeta):
    """The type of a class that stands for several of ours in `isinstance`."""

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, vars(cls).get("members", ())) or cls in type(instance).__mro__


class Unavailable(Union):
    """The type of the stand-ins. They are classes, so that they can be bases of others."""

    _path: str

    def __getattr__(cls, name: str) -> Any:
        is_stand_in = cls.__module__ == __name__
        is_hidden = name.startswith("_") and (name[-1] == "_" or not _is_private(cls))
        if is_hidden or not is_stand_in:
            raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")
        return unavailable(f"{cls._path}.{name}")

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        path = next(vars(base)["_path"] for base in cls.__mro__ if base.__module__ == __name__)
        refuse(f"tf.{path.replace('v1.', 'compat.v1.', 1)}", advice_for(path))

    def __getitem__(cls, parameters: Any) -> Any:
        return cls

    def __iter__(cls) -> NoReturn:
        cls()


def _is_private(stand_in: Unavailable) -> bool:
    """Of a private module, packages take even the names with an underscore."""
    return vars(stand_in).get("_path", "").startswith("python.")


@cache
def unavailable(path: str) -> Unavailable:
    """The stand-in for `tf.<path>`."""
    return Unavailable(path.rpartition(".")[2], (), {"_path": path, "__module__": __name__})


def unchanged(decorated: Any = None, *args: Any, **kwargs: Any) -> Any:
    """For a decorator that means nothing here, with or without arguments."""
    return decorated if callable(decorated) else unchanged


def ignored_block(*args: Any, **kwargs: Any) -> AbstractContextManager[None]:
    """For a `with` block that means nothing here."""
    return nullcontext()


def ignored(*args: Any, **kwargs: Any) -> None:
    """For a setting that means nothing here."""

"""Stand-ins for the parts of TensorFlow that tensorlet lacks.

Packages import such names for training code that they never reach. So one can be imported, named in
an annotation, subclassed or used as a key, and only calling it raises.
"""

import abc
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

from tensorlet.core.errors import UnimplementedError

_SAVE_IT = "Build and train the model with TensorFlow or Keras, save it, and load the file here."
_ADVICE = {
    "estimator": "Export it with TensorFlow, and load the folder with tf.saved_model.load.",
    "feature_column": "Export the model with TensorFlow, and load it with tf.saved_model.load.",
    "lite": "Convert the model with TensorFlow, and run the .tflite file here.",
    "summary": "tl.summary.FileWriter writes files for TensorBoard.",
    **dict.fromkeys(("keras", "layers", "contrib", "train", "saved_model"), _SAVE_IT),
    **dict.fromkeys(("get_variable", "Module", "optimizers", "losses", "metrics"), _SAVE_IT),
}
_OTHERWISE = "Every op is in tf.raw_ops; for anything else, this code needs TensorFlow itself."


class NotOfferedError(UnimplementedError, NotImplementedError):
    """Something was used that only TensorFlow has."""


def refuse(what: str, advice: str = _SAVE_IT) -> NoReturn:
    raise NotOfferedError(f"tensorlet runs saved models, and does not offer {what}. {advice}")


class Unavailable(abc.ABCMeta):
    """The type of the stand-ins. They are classes, so that they can be bases of others."""

    _path: str

    def __getattr__(cls, name: str) -> Any:
        is_stand_in = cls.__module__ == __name__
        if name.startswith("_") or not is_stand_in:
            raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")
        return unavailable(f"{cls._path}.{name}")

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        path = next(vars(base)["_path"] for base in cls.__mro__ if base.__module__ == __name__)
        area = path.removeprefix("v1.").removeprefix("python.").partition(".")[0]
        refuse(f"tf.{path}", _ADVICE.get(area, _OTHERWISE))

    def __getitem__(cls, parameters: Any) -> Any:
        return cls

    def __iter__(cls) -> NoReturn:
        cls()


@cache
def unavailable(path: str) -> Unavailable:
    """The stand-in for `tf.<path>`."""
    return Unavailable(path.rpartition(".")[2], (), {"_path": path, "__module__": __name__})


def custom_gradient(function: Any = None) -> Callable[..., Any]:
    """As a decorator it runs on import, so the refusal waits until the function is called."""
    return unavailable("custom_gradient")


def unchanged(decorated: Any = None, *args: Any, **kwargs: Any) -> Any:
    """For a decorator that means nothing here, with or without arguments."""
    return decorated if callable(decorated) else unchanged


def ignored(*args: Any, **kwargs: Any) -> None:
    """For a setting that means nothing here."""

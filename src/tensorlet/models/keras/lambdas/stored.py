"""Finds the function that a config holds, as bytecode or by name, in each generation's spelling."""

import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

from tensorlet.core.errors import DataLossError, ResourceExhaustedError, UnimplementedError
from tensorlet.formats.keras.bytecode import read_function
from tensorlet.formats.keras.marshalling import read_code
from tensorlet.models.keras.lambdas import names
from tensorlet.models.keras.lambdas.evaluation import StoredFunction
from tensorlet.models.keras.layer import UnsupportedLayerError
from tensorlet.models.keras.translation import Translation

_DECORATORS = ("error_handler", "new_func", "op_dispatch_handler", "wrapper")
_WRAPPED = ("dispatch_target", "fn", "func", "target")
"""TensorFlow's decorators, and the variables in which they hold a function, stored by its name."""
_LEFT_TO_KERAS = "it holds Python code"


class Named:
    """A function that takes the input alone, and neither a mask nor `training`."""

    parameters = ()

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._function(*arguments, **options)


def stored_function(
    translation: Translation, config: Mapping[str, Any], key: str
) -> StoredFunction | Named:
    stored, module = config[key], config.get("module" if key == "function" else f"{key}_module")
    match stored:
        case str(name) if config.get(f"{key}_type") == "function":
            return _named(translation, module, name)
        case {"class_name": "function", "config": str(name)}:
            return _named(translation, stored.get("module"), name)
        case (
            {"config": {"code": str(text), "defaults": defaults, "closure": closure}}
            | {"config": {"value": [str(text), defaults, closure]}}
            | [str(text), defaults, closure]
        ):
            return _from_bytecode(translation, module, text, defaults or [], closure or [])
        case str(text):
            return _from_bytecode(translation, module, text, [], [])
    raise UnsupportedLayerError(f"its {key} is an object whose code the file does not hold")


def _named(translation: Translation, module: str | None, name: str) -> Named:
    if translation.leaves_code_to_keras:
        raise UnsupportedLayerError(_LEFT_TO_KERAS)
    public = names.public_name(module or "", name)
    if public is None:
        raise UnsupportedLayerError(f"the file holds only the name of its function, {name!r}")
    return Named(names.resolve(public, translation.writer))


def _from_bytecode(
    translation: Translation, module: str | None, text: str, defaults: Any, closure: Any
) -> StoredFunction | Named:
    try:
        code = read_code(text)
        if re.match(names.LIBRARIES, module or "") and code.name != "<lambda>":
            # Keras 2 stores the code even of a library's function, but that needs its globals.
            wrapped = [x for key, x in zip(code.free, closure) if key in _WRAPPED]
            name = str(wrapped[0]) if wrapped and code.name in _DECORATORS else code.name
            if name in _DECORATORS:
                raise UnsupportedLayerError("Keras stored only the decorator of its function")
            return _named(translation, module, name)
        function = read_function(code)
    except (DataLossError, ResourceExhaustedError, UnimplementedError) as reason:
        raise UnsupportedLayerError(reason.message) from None
    if translation.leaves_code_to_keras and sys.version_info[:2] in function.versions:
        raise UnsupportedLayerError(_LEFT_TO_KERAS)
    return StoredFunction(code, function, defaults, closure, translation.writer)

"""Goes through the steps of a stored function, and adds ops where they work on tensors.

Values are tensors, dtypes, the functions that `names` knows, and plain data. A config does not tell
tuples from lists, so both are lists.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.core.dispatch import first_symbol, raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import Error, ResourceExhaustedError, UnimplementedError
from tensorlet.core.limits import check_building_deadline
from tensorlet.everyday.support import lengths
from tensorlet.formats.keras.bytecode import Function, Step
from tensorlet.formats.keras.marshalling import Code
from tensorlet.graph.operation import Output
from tensorlet.models.keras.lambdas import names, plain
from tensorlet.models.keras.layer import UnsupportedLayerError
from tensorlet.models.keras.operations.arithmetic import alike
from tensorlet.models.keras.writer import Writer

MAX_INTEGER_BITS = 128

_NUMBERS = (int, float, complex, np.generic, np.ndarray)
_ON_TENSORS = {"eq": "Equal", "ne": "NotEqual"}


class _Results(list[Any]):
    """The named results of an op such as `top_k`."""

    def __init__(self, results: Any) -> None:
        super().__init__(results)
        self.by_name = results._asdict()


_ATTRIBUTES: dict[str, tuple[type, Callable[[Any], Any]]] = {
    "_keras_shape": (Output, lambda x: lengths(x, "a shape")),
    "as_list": (list, lambda shape: lambda: shape),
    "base_dtype": (DType, lambda dtype: dtype),
    "dtype": (Output, lambda x: x.dtype),
    "get_shape": (Output, lambda x: lambda: lengths(x, "a shape")),
    "indices": (_Results, lambda results: results.by_name["indices"]),
    "name": (DType, lambda dtype: dtype.name),
    "ndim": (Output, lambda x: x.rank),
    "ndims": (list, len),
    "rank": (list, len),
    "shape": (Output, lambda x: lengths(x, "a shape")),
    "value": (int, lambda length: length),
    "values": (_Results, lambda results: results.by_name["values"]),
}
"""What each applies to, and how it is found. An unknown length is a tensor."""


class StoredFunction:
    """Making one refuses all that can be seen to be unknown without the inputs."""

    def __init__(
        self, code: Code, function: Function, defaults: Any, closure: Any, writer: Writer
    ) -> None:
        self._function, self._writer = function, writer
        self._positional = code.variables[: code.positional_count]
        self.parameters = code.variables[: code.positional_count + code.keyword_only_count]
        if len(closure) != len(code.free):
            raise UnsupportedLayerError("the file does not hold the closure of its function")
        self._given = dict(zip(reversed(self._positional), reversed(defaults)))
        self._given |= zip(code.free, closure)
        steps = function.steps
        used = {function.result, *(index for step in steps for index in step.operands)}
        self._known = {
            index: names.resolve(step.detail, writer)
            for index, step in enumerate(steps)
            if step.kind == "name" and index in used
        }
        for step in steps:
            if step.kind == "attribute" and step.detail not in _ATTRIBUTES:
                raise UnsupportedLayerError(f"its function uses the attribute {step.detail!r}")

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        variables = self._given | dict(zip(self._positional, arguments)) | options
        is_fitting = set(options) <= set(self.parameters) <= set(variables)
        if not is_fitting or len(arguments) > len(self._positional):
            raise TypeError(f"its function takes ({', '.join(self.parameters)})")
        values: list[Any] = []
        budget = _Budget()
        for index, step in enumerate(self._function.steps):
            check_building_deadline()
            if step.kind == "name":
                value = self._known.get(index)
            elif step.kind == "variable":
                value = variables[step.detail]
            else:
                with np.errstate(all="ignore"):
                    value = self._value(step, [values[operand] for operand in step.operands])
            values.append(budget.counted(value))
        return values[self._function.result]

    def _value(self, step: Step, operands: list[Any]) -> Any:
        match step.kind:
            case "constant":
                return step.detail
            case "list":
                return operands
            case "slice":
                return slice(*operands)
            case "dict":
                return dict(zip(operands[::2], operands[1::2]))
            case "merge":
                return {key: value for part in operands for key, value in part.items()}
            case "join":
                return [item for part in operands for item in plain.items_of(part)]
            case "unpack":
                items = plain.items_of(operands[0], step.detail)
                if len(items) != step.detail:
                    raise ValueError(f"{len(items)} values are unpacked into {step.detail} names")
                return items
            case "attribute":
                kind, attribute = _ATTRIBUTES[step.detail]
                if not isinstance(operands[0], kind):
                    raise _untranslatable(f"the attribute {step.detail!r} of such a value")
                return attribute(operands[0])
            case "call":
                return _call(self._function.steps[step.operands[0]], *operands)
        if step.kind == "update" and isinstance(operands[0], list | np.ndarray):
            raise _untranslatable("a change to a list or an array")
        if step.detail == "getitem":
            return _item(*operands)
        if any(isinstance(x, Output) for x in operands):
            return self._on_tensors(step.detail, operands)
        return _on_plain_values(step.detail, operands)

    def _on_tensors(self, name: str, operands: list[Any]) -> Any:
        """As in TensorFlow. Dtypes that it would refuse to mix are from another back end."""
        if self._writer.generation >= 3 and _are_mixed(operands):
            operands = alike(*operands)
        if name in _ON_TENSORS:
            return getattr(raw, _ON_TENSORS[name])(*operands)
        return getattr(operator, name)(*operands)


def _are_mixed(operands: Sequence[Any]) -> bool:
    kinds = {x.dtype for x in operands if isinstance(x, Output)}
    has_fraction = any(isinstance(x, float) for x in operands)
    return len(kinds) > 1 or (has_fraction and any(kind.is_integer for kind in kinds))


def _untranslatable(what: str) -> UnimplementedError:
    return UnimplementedError(f"{what} cannot be translated. Replace the layer in custom_layers.")


def _call(callee: Step, function: Any, arguments: Any, options: Any) -> Any:
    if isinstance(function, DType):  # As in `np.float32(0.5)`.
        return plain.array(arguments[0], function)[()]
    try:
        return function(*plain.items_of(arguments), **options)
    except TypeError as error:
        if isinstance(error, Error):
            raise
        name = callee.detail if callee.kind in ("name", "attribute") else "a value"
        raise _untranslatable(f"this call of {name} ({error})") from None


def _item(whole: Any, key: Any) -> Any:
    if isinstance(whole, Output | np.ndarray):
        key = tuple(key) if isinstance(key, list) else (key,)
        if isinstance(whole, Output):
            return whole[key]
        if any(isinstance(x, list | np.ndarray) for x in key) or first_symbol(key) is not None:
            raise _untranslatable("an array as the index of an array")
    return whole[key]


def _on_plain_values(name: str, operands: list[Any]) -> Any:
    if all(isinstance(x, _NUMBERS) for x in operands):
        plain.require_few(math.prod(np.broadcast_shapes(*map(np.shape, operands))))
        is_whole = all(isinstance(x, int) for x in operands)
        if name == "matmul" or (is_whole and name in ("pow", "lshift") and operands[1] > 1000):
            raise _untranslatable(f"{name} of these constants")
    elif any(isinstance(x, np.ndarray) for x in operands):
        return _on_plain_values(name, list(map(plain.array, operands)))
    elif name == "mul":
        plain.require_few(math.prod(x if isinstance(x, int) else len(x) for x in operands))
    elif name not in ("add", "eq", "ne"):
        raise _untranslatable(f"{name} of values that are not numbers")
    return getattr(operator, name)(*operands)


class _Budget:
    """Lists may hold one another many times over, so a few steps can make a huge value."""

    def __init__(self) -> None:
        self._items = 0

    def counted(self, value: Any, depth: int = 0) -> Any:
        """The value with lists for its tuples, once its size has been counted."""
        self._items += len(value) if isinstance(value, str | bytes) else 1
        if isinstance(value, np.ndarray):
            self._items += value.size // 100
        if isinstance(value, int) and value.bit_length() > MAX_INTEGER_BITS:
            raise ResourceExhaustedError(f"an integer has more than {MAX_INTEGER_BITS} bits")
        if self._items > plain.MAX_ITEMS or depth > 32:
            raise ResourceExhaustedError(
                f"its function makes more than {plain.MAX_ITEMS:,} plain values"
            )
        if hasattr(value, "_asdict"):
            return _Results(value)
        if isinstance(value, list | tuple):
            return [self.counted(item, depth + 1) for item in value]
        if isinstance(value, dict):
            return {key: self.counted(item, depth + 1) for key, item in value.items()}
        if isinstance(value, slice):
            return slice(*self.counted([value.start, value.stop, value.step], depth))
        return value

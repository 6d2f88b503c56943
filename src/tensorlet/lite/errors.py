"""The interpreter's errors. Each is also the built-in class that LiteRT raises in its place."""

from functools import cache
from typing import Any

from tensorlet.core.errors import Error, FailedPreconditionError, InvalidValueError


class ModelLoadError(Error, ValueError):
    """The model is missing or damaged. The error is also of the class that says which."""


class AllocateTensorsRequiredError(FailedPreconditionError, RuntimeError, ValueError):
    """The tensors have not been allocated since the interpreter was made, or last resized."""

    def __init__(self, message: str = "call allocate_tensors() first") -> None:
        super().__init__(message)


class InvokeRequiredError(FailedPreconditionError, RuntimeError):
    """An output was asked for before it was computed."""

    def __init__(self, message: str = "call invoke() first") -> None:
        super().__init__(message)


class InvalidTensorIndexError(InvalidValueError):
    """There is no tensor, input or output with this index."""

    def __init__(self, index: int, max_index: int) -> None:
        super().__init__(f"the tensor index {index} is outside 0 to {max_index}")
        self.index = index
        self.max_index = max_index
        self.args = (index, max_index)


class InvalidTensorDataCountError(InvalidValueError):
    """The data has another number of bytes than the tensor."""

    def __init__(self, provided: int, required: int) -> None:
        super().__init__(f"the data has {provided} bytes, but the tensor takes {required}")
        self.provided = provided
        self.required = required
        self.args = (provided, required)


def also(kind: type[Exception], error: Error) -> Error:
    """The same error, of a class that `except kind` catches too."""
    if isinstance(error, kind):
        return error
    return _restore(kind, type(error), error.args, vars(error))


def _restore(kind: Any, own: Any, args: Any, attributes: Any) -> Error:
    both = _both(kind, own)
    error = both.__new__(both, *args)
    vars(error).update(attributes)
    return error


@cache
def _both(kind: type[Exception], own: type[Error]) -> type[Error]:
    def reduce(error: Error) -> tuple[Any, ...]:
        return _restore, (kind, own, error.args, vars(error))

    first, second = (kind, own) if issubclass(kind, Error) else (own, kind)
    members = {"__reduce__": reduce, "__module__": first.__module__}
    return type(first.__name__, (first, second), members)

"""Keras's variables, each around a `tl.Variable`."""

from typing import Any

from keras.src.backend.common import KerasVariable

import tensorlet as tl
from keras_tensorlet.src.ops.tensors import convert_to_tensor
from tensorlet.core import dispatch
from tensorlet.eager.variable import creations
from tensorlet.models.objects.tensors import as_tensorflow


class Variable(KerasVariable, dispatch.Wrapper):
    """Op functions and gradient tapes take it as they take a `tl.Variable`."""

    __array_priority__ = 100  # `array * variable` comes to us

    _stored: Any = None
    _pending: Any = None
    """An initializer that has not run yet. It never does if weights are loaded first."""

    @property
    def _value(self) -> Any:
        if self._pending is not None:
            self._settle(lambda: self._pending(self._shape, dtype=self._dtype))
        return self._stored

    @_value.setter
    def _value(self, value: Any) -> None:
        self._stored, self._pending = value, None

    @KerasVariable.trainable.setter
    def trainable(self, value: bool) -> None:
        self._trainable = bool(value)
        if self._stored is not None:
            self._stored.trainable = self._trainable

    @property
    def handle(self) -> Any:
        return self._value.handle

    def unwrap(self) -> Any:
        return self.value

    def numpy(self) -> Any:
        return as_tensorflow(self.value).numpy()

    def _initialize(self, value: Any) -> None:
        self._value = as_tensorflow(tl.Variable(value, self._trainable, name=self.path))

    def _initialize_with_initializer(self, initializer: Any) -> None:
        if _is_repeatable(initializer) and not dispatch.state.device:
            self._pending = initializer
            creations.count += 1
        else:
            self._initialize(lambda: self._as_own(initializer(self._shape, dtype=self._dtype)))

    def _direct_assign(self, value: Any) -> None:
        if self._pending is not None and not dispatch.state.graphs and value.graph is None:
            self._settle(lambda: value)
        else:
            self._value.assign(value)

    def _settle(self, first_value: Any) -> None:
        """Gives the variable its storage, which a trace must not take for a new variable."""
        self._initialize(lambda: self._as_own(first_value()))
        creations.count -= 1

    def _as_own(self, value: Any) -> Any:
        return convert_to_tensor(value, self._dtype)

    def _convert_to_tensor(self, value: Any, dtype: Any = None) -> Any:
        return convert_to_tensor(value, dtype)


def _is_repeatable(initializer: Any) -> bool:
    """Whether it gives the same value whenever it runs: one of Keras's own, with a fixed seed."""
    is_built_in = type(initializer).__module__.startswith("keras.src.initializers.")
    is_seeded = isinstance(getattr(initializer, "seed", None), int)
    return is_built_in and is_seeded

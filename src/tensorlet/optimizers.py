"""Optimisers, with the update rules and defaults of Keras. They work eagerly and in a trace."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tensorlet.core import dispatch, dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidTypeError, InvalidValueError
from tensorlet.core.indexed_slices import IndexedSlices, densify
from tensorlet.eager.variable import Variable

__all__ = ["SGD", "Adam", "Optimizer"]


class Optimizer:
    """Moves variables against their gradients. A subclass supplies `update`."""

    def __init__(self, learning_rate: float) -> None:
        _require_range("learning_rate", learning_rate, 0, np.inf)
        # Variables, so that a step that was traced earlier sees their new values.
        self._rate = Variable(np.float64(learning_rate), False, name="learning_rate")
        self.iterations = Variable(np.int64(0), False, name="iterations")
        self._slots: dict[tuple[Variable, str], Variable] = {}

    @property
    def learning_rate(self) -> float:
        """The step size. It can be set at any time."""
        return float(self._rate)

    @learning_rate.setter
    def learning_rate(self, value: float) -> None:
        _require_range("learning_rate", value, 0, np.inf)
        self._rate.assign(float(value))

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Variable]]) -> None:
        """Takes one step, given (gradient, variable) pairs. A gradient of None is skipped."""
        pairs = list(grads_and_vars)
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            raise InvalidTypeError("apply_gradients takes pairs, as from zip(gradients, variables)")
        checked = [(_checked(dx, x), x) for dx, x in pairs if dx is not None]
        if pairs and not checked:
            raise InvalidValueError(
                "every gradient is None: the loss does not depend on these variables, "
                "or was computed outside the tape"
            )
        self.iterations.assign_add(1)
        step_size = self.step_size()
        used = dict.fromkeys(variable.dtype for _, variable in checked)
        rates = {dtype: raw.Cast(step_size, DstT=dtype) for dtype in used}
        for gradient, variable in checked:
            self.update(variable, gradient, rates[variable.dtype])

    def step_size(self) -> Any:
        """The float64 factor of this step, which `update` gets in its variable's dtype."""
        return self._rate.read_value()

    def update(self, variable: Variable, gradient: Any, rate: Any) -> None:
        raise NotImplementedError

    def slot(self, variable: Variable, name: str) -> Variable:
        """State that is kept for `variable`, with its shape. It begins as zeros."""
        if (variable, name) not in self._slots:
            zeros = np.zeros(variable.cell.read().shape, variable.dtype.dtype)
            self._slots[variable, name] = Variable(zeros, False, name=f"{variable.name}/{name}")
        return self._slots[variable, name]


class SGD(Optimizer):
    """Gradient descent. Without momentum, a sparse gradient touches only its own rows."""

    def __init__(
        self, learning_rate: float = 0.01, momentum: float = 0.0, nesterov: bool = False
    ) -> None:
        super().__init__(learning_rate)
        _require_range("momentum", momentum, 0, 1, is_closed=True)
        self.momentum = float(momentum)
        self.nesterov = nesterov

    def update(self, variable: Variable, gradient: Any, rate: Any) -> None:
        if self.momentum:
            slot = self.slot(variable, "momentum")
            step = densify(gradient) * rate
            velocity = slot * self.momentum - step
            slot.assign(velocity)
            variable.assign_add(velocity * self.momentum - step if self.nesterov else velocity)
        elif isinstance(gradient, IndexedSlices):
            rows = gradient.values * rate
            variable.scatter_sub(IndexedSlices(rows, gradient.indices, gradient.dense_shape))
        else:
            variable.assign_sub(gradient * rate)


class Adam(Optimizer):
    """Kingma and Ba's method. A sparse gradient gives the same step as its dense form."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
    ) -> None:
        super().__init__(learning_rate)
        _require_range("beta_1", beta_1, 0, 1)
        _require_range("beta_2", beta_2, 0, 1)
        _require_range("epsilon", epsilon, 0, np.inf)
        self.beta_1, self.beta_2, self.epsilon = float(beta_1), float(beta_2), float(epsilon)

    def step_size(self) -> Any:
        step = raw.Cast(self.iterations, DstT=dtypes.float64)
        return self._rate * raw.Sqrt(1.0 - self.beta_2**step) / (1.0 - self.beta_1**step)

    def update(self, variable: Variable, gradient: Any, rate: Any) -> None:
        gradient = densify(gradient)
        mean = _move_towards(self.slot(variable, "mean"), gradient, self.beta_1)
        square = _move_towards(self.slot(variable, "square"), raw.Square(gradient), self.beta_2)
        variable.assign_sub(mean * rate / (raw.Sqrt(square) + self.epsilon))


def _move_towards(average: Variable, sample: Any, decay: float) -> Any:
    old = average.read_value()
    new = old + (sample - old) * (1.0 - decay)
    average.assign(new)
    return new


def _checked(gradient: Any, variable: Any) -> Any:
    if not isinstance(variable, Variable):
        found = type(variable).__name__
        raise InvalidTypeError(f"each pair is (gradient, tl.Variable), but one ends in a {found}")
    if not isinstance(gradient, IndexedSlices):
        gradient = dispatch.convert(gradient, variable.dtype)
    fits = shapes.are_compatible(gradient.spec.shape, variable.spec.shape)
    if gradient.dtype is not variable.dtype or not fits:
        raise InvalidValueError(
            f"the variable {variable.name!r} is {variable.spec}, but its gradient {gradient.spec}"
        )
    return gradient


def _require_range(
    name: str, value: Any, low: float, high: float, *, is_closed: bool = False
) -> None:
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise InvalidTypeError(f"{name} must be a number, not {value!r}") from None
    if not (low <= number < high or (is_closed and number == high)):
        end = "]" if is_closed else ")"
        raise InvalidValueError(f"{name} must be in [{low}, {high}{end}, but is {value}")

"""TensorFlow 1's optimisers, which add their updates to a graph."""

from collections.abc import Iterable
from typing import Any

import tensorlet as tl
from tensorlet.compat._api.control import gradients
from tensorlet.compat._default_graph import (
    add_to_collection,
    control_dependencies,
    executing_eagerly,
    get_collection,
    get_default_graph,
    group,
    init_scope,
    name_scope,
)
from tensorlet.compat._graphs import GraphKeys
from tensorlet.compat._variables import (
    GraphVariable,
    Variable,
    global_variables,
    trainable_variables,
)
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidValueError
from tensorlet.core.indexed_slices import IndexedSlices, densify


class Optimizer:
    """Its state has the names that it has in TensorFlow's checkpoints."""

    _op = ""
    _moves_unused_rows = False
    """Whether a sparse gradient is taken as the dense one."""

    def __init__(self, learning_rate: Any, name: str) -> None:
        self._learning_rate, self._name = learning_rate, name
        self._state: dict[tuple[Any, str], Any] = {}

    def get_name(self) -> str:
        return self._name

    def variables(self) -> list[Any]:
        return sorted(self._state.values(), key=lambda variable: variable.name)

    def get_slot(self, var: Any, name: str) -> Any:
        return self._state.get((var.name, name))

    def minimize(
        self, loss: Any, global_step: Any = None, var_list: Any = None, name: str | None = None
    ) -> Any:
        return self.apply_gradients(self.compute_gradients(loss, var_list), global_step, name)

    def compute_gradients(self, loss: Any, var_list: Any = None) -> list[tuple[Any, Any]]:
        variables = trainable_variables() if var_list is None else list(var_list)
        return list(zip(gradients(loss, variables), variables))

    def apply_gradients(
        self, grads_and_vars: Iterable[Any], global_step: Any = None, name: str | None = None
    ) -> Any:
        pairs = [(dx, x) for dx, x in grads_and_vars if dx is not None]
        if not pairs or not all(isinstance(x, GraphVariable) for _, x in pairs):
            raise InvalidValueError(
                "no variable of a graph has a gradient; in eager mode, use keras.optimizers"
            )
        graph = pairs[0][1].graph
        # No variable may change while another's gradient still needs it.
        sources = [dx.values if isinstance(dx, IndexedSlices) else dx for dx, _ in pairs]
        with graph.as_default():
            with graph.control_dependencies(sources):
                updates = [self._update(dx, x) for dx, x in pairs]
            with graph.control_dependencies(updates):
                updates += self._finish(pairs[0][1])
                updates += [] if global_step is None else [global_step.assign_add(1)]
            return group(updates, name=name or self._name)

    def _update(self, dx: Any, x: Any) -> Any:
        raise NotImplementedError

    def _finish(self, first: Any) -> list[Any]:
        return []

    def _rate(self, x: Any) -> Any:
        rate = self._learning_rate
        return tl.cast(rate() if callable(rate) else rate, x.dtype)

    def _kept(self, key: tuple[Any, str], name: str, shape: Any, value: Any, dtype: Any) -> Any:
        if key not in self._state:
            graph = get_default_graph()
            with graph.control_dependencies(None), graph.name_scope(None):
                first = tl.fill(shape, tl.cast(value, dtype))
                self._state[key] = Variable(first, False, name=name)
        return self._state[key]

    def _slot(self, x: Any, name: str, value: float = 0.0) -> Any:
        own = f"{x.op.name}/{self._name}"
        return self._kept((x.name, name), own, x.shape.as_list(), value, x.dtype)

    def _apply(self, dx: Any, states: list[Any], before: Any, after: Any = (), **attrs: Any) -> Any:
        """The op's inputs are its states, some settings, the gradient, and more settings."""
        prefix = "" if states[0].handle.is_ref else "Resource"
        handles = [state.handle for state in states]
        if self._moves_unused_rows or not isinstance(dx, IndexedSlices):
            op = getattr(raw, f"{prefix}Apply{self._op}")
            return op(*handles, *before, densify(dx), *after, **attrs)
        rows, places = tl.unique(dx.indices)
        sums = raw.UnsortedSegmentSum(dx.values, places, tl.size(rows))
        op = getattr(raw, f"{prefix}SparseApply{self._op}")
        return op(*handles, *before, sums, rows, *after, **attrs)


class GradientDescentOptimizer(Optimizer):
    _op, _moves_unused_rows = "GradientDescent", True

    def __init__(
        self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent"
    ) -> None:
        super().__init__(learning_rate, name)

    def _update(self, dx: Any, x: Any) -> Any:
        return self._apply(dx, [x], [self._rate(x)])


class MomentumOptimizer(Optimizer):
    _op = "Momentum"

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(learning_rate, name)
        self._momentum, self._use_nesterov = momentum, use_nesterov

    def _update(self, dx: Any, x: Any) -> Any:
        states, rate = [x, self._slot(x, "momentum")], self._rate(x)
        return self._apply(dx, states, [rate], [self._momentum], use_nesterov=self._use_nesterov)


class AdagradOptimizer(Optimizer):
    _op = "Adagrad"

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        super().__init__(learning_rate, name)
        self._first = initial_accumulator_value

    def _update(self, dx: Any, x: Any) -> Any:
        return self._apply(dx, [x, self._slot(x, "accumulator", self._first)], [self._rate(x)])


class RMSPropOptimizer(Optimizer):
    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        super().__init__(learning_rate, name)
        self._settings, self._is_centered = [decay, momentum, epsilon], centered
        self._op = "CenteredRMSProp" if centered else "RMSProp"

    def _update(self, dx: Any, x: Any) -> Any:
        squares = self._slot(x, "rms", 1.0)
        means = [self._slot(x, "mg")] if self._is_centered else []
        states = [x, *means, squares, self._slot(x, "momentum")]
        return self._apply(dx, states, [self._rate(x), *self._settings])


class AdamOptimizer(Optimizer):
    _op, _moves_unused_rows = "Adam", True

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        super().__init__(learning_rate, name)
        self._betas, self._epsilon = {"beta1_power": beta1, "beta2_power": beta2}, epsilon

    def _powers(self, x: Any) -> list[Any]:
        scope = x.graph.scope_prefix
        betas = self._betas.items()
        return [self._kept((x.graph, k), scope + k, [], beta, tl.float32) for k, beta in betas]

    def _update(self, dx: Any, x: Any) -> Any:
        powers = [tl.cast(power, x.dtype) for power in self._powers(x)]
        settings = [*powers, self._rate(x), *self._betas.values(), self._epsilon]
        return self._apply(dx, [x, self._slot(x, "m"), self._slot(x, "v")], settings)

    def _finish(self, first: Any) -> list[Any]:
        return [x.assign(x * beta) for x, beta in zip(self._powers(first), self._betas.values())]


class ExponentialMovingAverage:
    def __init__(
        self, decay: Any, num_updates: Any = None, name: str = "ExponentialMovingAverage"
    ) -> None:
        self._decay, self._count, self.name = decay, num_updates, name
        self._averages: dict[int, tuple[Any, Any]] = {}

    def apply(self, var_list: Iterable[Any] | None = None) -> Any:
        """Moves each average, which starts as its variable does, or at zero for a tensor."""
        decay, updates = tl.cast(self._decay, tl.float32), []
        if self._count is not None:
            count = tl.cast(self._count, tl.float32)
            decay = tl.minimum(decay, (1 + count) / (10 + count))
        for x in trainable_variables() if var_list is None else var_list:
            if id(x) not in self._averages:
                self._averages[id(x)] = x, self._new_average(x)
            average = self.average(x)
            updates.append(average.assign_sub((average - x) * tl.cast(1 - decay, x.dtype)))
        return None if executing_eagerly() else group(updates, name=self.name)

    def _new_average(self, x: Any) -> Any:
        with init_scope(), control_dependencies(None), name_scope(None):
            if not isinstance(x, Variable):
                first = tl.zeros(x.shape, x.dtype)
            else:
                add_to_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, x)
                first = x.initialized_value() if isinstance(x, GraphVariable) else tl.identity(x)
            return Variable(first, False, name=self.average_name(x))

    def average(self, var: Any) -> Any:
        return self._averages.get(id(var), (None, None))[1]

    def average_name(self, var: Any) -> str:
        return f"{var.name.removesuffix(':0')}/{self.name}"

    def variables_to_restore(self, moving_avg_variables: Any = None) -> dict[str, Any]:
        """For a Saver that gives variables the values of their averages."""
        averaged = moving_avg_variables
        if averaged is None:
            averaged = trainable_variables() + get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES)
        named = {self.average_name(x): x for x in averaged}
        others = (x for x in global_variables() if self.average_name(x) not in named)
        return {x.op.name: x for x in others} | named


def exponential_decay(
    learning_rate: Any, global_step: Any, decay_steps: Any, decay_rate: Any, staircase: bool = False
) -> Any:
    rate = tl.convert_to_tensor(learning_rate)
    periods = tl.cast(global_step, rate.dtype) / tl.cast(decay_steps, rate.dtype)
    return rate * tl.pow(
        tl.cast(decay_rate, rate.dtype), tl.floor(periods) if staircase else periods
    )

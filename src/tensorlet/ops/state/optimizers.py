"""The update formulas of TensorFlow's optimisers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorlet.core.dispatch import Symbol, raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import op
from tensorlet.core.spec import Array
from tensorlet.core.traits import Trait
from tensorlet.ops.state.optimizer_base import Optimizer, all_forms, dense_forms

Values = tuple[Array, ...]


def _either(op_type: str, function: Any) -> Any:
    """The op for tensors, and NumPy's function for arrays."""
    return lambda *xs: (getattr(raw, op_type) if isinstance(xs[0], Symbol) else function)(*xs)


_sqrt, _sign, _exp = _either("Sqrt", np.sqrt), _either("Sign", np.sign), _either("Exp", np.exp)
_maximum, _where = _either("Maximum", np.maximum), _either("SelectV2", np.where)


def _moved(average: Array, sample: Array, decay: Array) -> Array:
    """The next value of a moving average."""
    return average + (sample - average) * (1 - decay)


def _shrunk(x: Array, amount: Array) -> Array:
    """`x` moved toward zero by `amount`, but not past it."""
    return _sign(x) * _maximum(abs(x) - amount, 0)


def _proximal_step(var: Array, grad: Array, lr: Array, l1: Array, l2: Array) -> Array:
    moved = var - grad * lr
    return _where(l1 > 0, _shrunk(moved, lr * l1), moved) / (1 + l2 * lr)


def _require_positive_rate(given: Mapping[str, Array]) -> None:
    if not given["lr"] > 0:
        raise InvalidArgumentError(f"lr must be positive, but is {given['lr']}")


@op(*dense_forms("GradientDescent"), traits=Trait.BULK)
class GradientDescent(Optimizer):
    def update(self, var: Array, lr: Array, grad: Array) -> Values:
        return (var - grad * lr,)


@op(*all_forms("ProximalGradientDescent"), traits=Trait.BULK)
class ProximalGradientDescent(Optimizer):
    def update(self, var: Array, lr: Array, l1: Array, l2: Array, grad: Array) -> Values:
        return (_proximal_step(var, grad, lr, l1, l2),)


@op(*all_forms("Momentum"), traits=Trait.BULK)
class Momentum(Optimizer):
    use_nesterov: bool

    def update(self, var: Array, accum: Array, lr: Array, grad: Array, momentum: Array) -> Values:
        accum = accum * momentum + grad
        step = grad * lr + accum * momentum * lr if self.use_nesterov else accum * lr
        return var - step, accum


@op("ResourceApplyKerasMomentum", "ResourceSparseApplyKerasMomentum", traits=Trait.BULK)
class KerasMomentum(Optimizer):
    use_nesterov: bool

    def update(self, var: Array, accum: Array, lr: Array, grad: Array, momentum: Array) -> Values:
        accum = accum * momentum - grad * lr
        return var + (accum * momentum - grad * lr if self.use_nesterov else accum), accum


@op(*all_forms("Adagrad", "AdagradV2"), traits=Trait.BULK)
class Adagrad(Optimizer):
    update_slots: bool

    def update(self, var: Array, accum: Array, lr: Array, *others: Array) -> Values:
        epsilon, grad = others[0] if self.op_type.endswith("V2") else 0, others[-1]
        if self.update_slots:
            accum = accum + grad * grad
        return var - grad * lr / (_sqrt(accum) + epsilon), accum


@op(*all_forms("ProximalAdagrad"), traits=Trait.BULK)
class ProximalAdagrad(Optimizer):
    not_negative = ("l1", "l2")

    def takes_tensors(self, given: Mapping[str, Any]) -> bool:
        """Not in a graph, where its checks would be lost."""
        return not isinstance(given["lr"], Symbol)

    def check(self, given: Mapping[str, Array]) -> None:
        super().check(given)
        _require_positive_rate(given)

    def update(self, *inputs: Array) -> Values:
        var, accum, lr, l1, l2, grad = inputs
        accum = accum + grad * grad
        return _proximal_step(var, grad, lr / _sqrt(accum), l1, l2), accum


@op(*all_forms("AdagradDA"), traits=Trait.BULK)
class AdagradDA(Optimizer):
    def update(self, *inputs: Array) -> Values:
        var, total, squares, grad, lr, l1, l2, step = inputs
        step = raw.Cast(step, DstT=self.T) if isinstance(step, Symbol) else step.astype(var.dtype)
        total, squares = total + grad, squares + grad * grad
        pull = _where(l1 > 0, _shrunk(total, step * l1), total)
        return -lr * pull / (l2 * step * lr + _sqrt(squares)), total, squares


@op(*all_forms("Adadelta"), traits=Trait.BULK)
class Adadelta(Optimizer):
    def update(self, *inputs: Array) -> Values:
        var, squares, steps, lr, rho, epsilon, grad = inputs
        squares = squares * rho + grad * grad * (1 - rho)
        step = _sqrt(steps + epsilon) / _sqrt(squares + epsilon) * grad
        return var - step * lr, squares, steps * rho + step * step * (1 - rho)


@op(*all_forms("Ftrl", "FtrlV2"), traits=Trait.BULK)
class Ftrl(Optimizer):
    multiply_linear_by_lr: bool
    not_negative = ("lr", "l1", "l2", "l2_shrinkage")

    def takes_tensors(self, given: Mapping[str, Any]) -> bool:
        """With the usual power, if that is known."""
        power = given["lr_power"]
        return bool(np.all((power if isinstance(power, np.ndarray) else power.spec.value) == -0.5))

    def check(self, given: Mapping[str, Array]) -> None:
        if "indices" not in given:
            return  # TensorFlow's dense kernel takes any numbers.
        super().check(given)
        if not self.multiply_linear_by_lr:
            _require_positive_rate(given)
        if not given["lr_power"] <= 0:
            raise InvalidArgumentError(f"lr_power must be 0 or less, but is {given['lr_power']}")

    def update(self, *inputs: Array) -> Values:
        var, accum, linear, grad, lr, l1, l2, *shrinkage, lr_power = inputs
        new_accum = accum + grad * grad
        if shrinkage:
            grad = grad + 2 * shrinkage[0] * var
        is_root = isinstance(lr_power, Symbol) or lr_power == -0.5
        old, new = (_sqrt(x) if is_root else x**-lr_power for x in (accum, new_accum))
        if self.multiply_linear_by_lr:
            linear = linear + (grad * lr - (new - old) * var)
            threshold, quadratic = l1 * lr, new + 2 * l2 * lr
        else:
            linear = linear + (grad - (new - old) / lr * var)
            threshold, quadratic = l1, new / lr + 2 * l2
        var = _where(abs(linear) > threshold, -_shrunk(linear, threshold) / quadratic, 0)
        return var, new_accum, linear


@op(*all_forms("RMSProp"), traits=Trait.BULK)
class RMSProp(Optimizer):
    def update(self, *inputs: Array) -> Values:
        var, squares, velocity, lr, rho, momentum, epsilon, grad = inputs
        squares = _moved(squares, grad * grad, rho)
        velocity = velocity * momentum + grad * lr / _sqrt(squares + epsilon)
        return var - velocity, squares, velocity


@op(*all_forms("CenteredRMSProp"), traits=Trait.BULK)
class CenteredRMSProp(Optimizer):
    def update(self, *inputs: Array) -> Values:
        var, mean, squares, velocity, lr, rho, momentum, epsilon, grad = inputs
        mean, squares = _moved(mean, grad, rho), _moved(squares, grad * grad, rho)
        velocity = velocity * momentum + grad * lr / _sqrt(squares - mean * mean + epsilon)
        return var - velocity, mean, squares, velocity


@op(*dense_forms("Adam"), traits=Trait.BULK)
class Adam(Optimizer):
    use_nesterov: bool

    def update(self, *inputs: Array) -> Values:
        var, m, v, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad = inputs
        rate = lr * _sqrt(1 - beta2_power) / (1 - beta1_power)
        m, v = _moved(m, grad, beta1), _moved(v, grad * grad, beta2)
        direction = grad * (1 - beta1) + beta1 * m if self.use_nesterov else m
        return var - direction * rate / (_sqrt(v) + epsilon), m, v


@op("ResourceApplyAdamWithAmsgrad", traits=Trait.BULK)
class AdamWithAmsgrad(Optimizer):
    def update(self, *inputs: Array) -> Values:
        var, m, v, peak, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad = inputs
        rate = lr * _sqrt(1 - beta2_power) / (1 - beta1_power)
        m, v = _moved(m, grad, beta1), _moved(v, grad * grad, beta2)
        peak = _maximum(peak, v)
        return var - m * rate / (_sqrt(peak) + epsilon), m, v, peak


@op(*dense_forms("AdaMax"), traits=Trait.BULK)
class AdaMax(Optimizer):
    def update(self, *inputs: Array) -> Values:
        var, m, v, beta1_power, lr, beta1, beta2, epsilon, grad = inputs
        m, v = _moved(m, grad, beta1), _maximum(beta2 * v, abs(grad))
        return var - lr / (1 - beta1_power) * (m / (v + epsilon)), m, v


@op(*dense_forms("AddSign"), traits=Trait.BULK)
class AddSign(Optimizer):
    def update(self, *inputs: Array) -> Values:
        var, m, lr, base, sign_decay, beta, grad = inputs
        m = m * beta + grad * (1 - beta)
        return var - lr * self.scale(base, sign_decay * _sign(grad) * _sign(m)) * grad, m

    def scale(self, base: Array, agreement: Array) -> Array:
        return base + agreement


@op(*dense_forms("PowerSign"), traits=Trait.BULK)
class PowerSign(AddSign):
    def scale(self, base: Array, agreement: Array) -> Array:
        return _exp(base * agreement)

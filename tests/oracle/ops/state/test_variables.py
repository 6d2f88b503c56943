import ml_dtypes
import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core import registry
from tensorlet.core.dispatch import raw
from tests.oracle.steps import assert_same_steps
from tests.support.state import OPTIMIZER_OPS, Variable, hidden, optimizer_step

KINDS = ["", "Resource"]


def trial(variable, *updates):
    """Each update by itself on the first value; and the first on no value at all."""
    return [updates[0], *(x for u in updates for x in (variable.initializer, u, variable.value))]


@pytest.mark.parametrize("op_type", OPTIMIZER_OPS)
def test_optimizer_steps(op_type):
    rng = np.random.default_rng(0)
    flags = [a for a, d in registry.signature_of(op_type).attrs.items() if d.kind == "bool"]

    def steps(dtype, shape, indices=(2, 0, 2), gradient_shape=None, **options):
        def make_value(name):
            low = 0.5 if name not in ("var", "m", "mg", "linear", "gradient_accumulator") else -0.5
            return rng.uniform(low, low + 1, shape).astype(dtype)

        gradient = rng.normal(size=gradient_shape or shape).astype(dtype)
        step, variables = optimizer_step(op_type, make_value, gradient, list(indices), **options)
        values = [v.value for v in variables]
        return [[v.initializer for v in variables], step, values, step, values]

    def build():
        for flag in (False, True):
            attrs = dict.fromkeys(flags, flag)
            yield from steps(np.float32, (3, 4), **attrs)
            yield from steps(np.float64, (3,), scalars={"l1": 0, "lr_power": -0.75}, **attrs)
        yield from steps(np.float32, (3, 2), gradient_shape=(3, 5))
        yield from steps(np.float32, (3, 2), indices=(3, 0, 1))
        for name, value in [("lr", 0), ("lr", [1]), ("l1", -1), ("l2", -0.125), ("lr_power", 1)]:
            yield from steps(np.float32, (3, 2), scalars={name: value})[:3]

    assert_same_steps(build)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["Update", "Add", "Sub", "Mul", "Div", "Max", "Min"])
def test_scatter(kind, name):
    def build():
        scatter = getattr(raw, f"{kind}Scatter{name}")
        for dtype in (np.float32, np.int32, np.int64, np.float16, ml_dtypes.bfloat16):
            v = Variable(np.arange(-20, 28, 4).reshape(4, 3).astype(dtype), is_resource=bool(kind))
            rows = np.array([[2, -3, 5], [1, 2, -1], [-2, 7, 3], [3, 3, 3]], dtype)
            cases = [([3, 0, 3, 1], rows), ([[0, 1], [2, 0]], rows.reshape(2, 2, 3)), (1, rows[0])]
            cases += [([0, 2], rows[0, 1]), ([4], rows[:1]), ([-1], rows[:1]), ([0], rows[:2])]
            cases += [(np.zeros(0, np.int64), rows[:0])]
            yield from trial(v, *(scatter(v.handle, hidden(i), hidden(u)) for i, u in cases))

    assert_same_steps(build)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["Update", "Add", "Sub", "Max", "Min"])
def test_scatter_nd(kind, name):
    def build():
        scatter = getattr(raw, f"{kind}ScatterNd{name}")
        v = Variable(np.arange(6.0).reshape(3, 2), is_resource=bool(kind))
        cases = [([[1], [1]], [[7, 0], [1, 9]]), ([[2, 1], [0, 0]], [8, -8]), ([2], [[1, 9]])]
        cases += [([[3]], [[1, 1]]), ([[0, 0, 0]], [1]), ([[0]], [1, 2]), ([[[0, 1]]], [[5]])]
        for policy in ("", "IGNORE"):
            updates = [
                scatter(v.handle, hidden(i), hidden(np.float64(u)), bad_indices_policy=policy)
                for i, u in cases
            ]
            yield from trial(v, *updates)

    assert_same_steps(build)


@pytest.mark.parametrize("kind", KINDS)
def test_assignments(kind):
    def build():
        suffix = "VariableOp" if kind else ""
        for name in ("AssignAdd", "AssignSub", "Assign"):
            v = Variable([[1, 2], [3, 4]], is_resource=bool(kind))
            update = getattr(raw, name + suffix)
            values = ([[5, 6], [7, 8]], [1, 2], 1)
            yield v.value
            yield (raw.VarIsInitializedOp if kind else raw.IsVariableInitialized)(v.handle)
            updates = trial(v, *(update(v.handle, hidden(x)) for x in values))
            yield from updates[name == "Assign" :]
        yield from trial(v, update(v.handle, hidden([1]), validate_shape=True))

        v = Variable([[1, 2], [3, 4]], is_resource=bool(kind))
        assign = getattr(raw, f"{kind}StridedSliceAssign")
        values = ([[9, 8]], [7], [1, 2, 3])
        yield from trial(v, *(assign(v.handle, [1], [0], [-1], hidden(x)) for x in values))

        v = Variable(1, is_resource=bool(kind))
        count = getattr(raw, f"{kind}CountUpTo")(v.handle, limit=3, T=tl.int32)
        yield from [count, v.initializer, count, count, count, v.value]

    assert_same_steps(build)


def test_partial_reads():
    def build():
        v = Variable(np.arange(24.0).reshape(2, 3, 4), is_resource=True)
        cases = [(1, 0), ([[1, 0]], 0), ([2], 0), ([[2], [0]], 1), ([1, 2], 1), ([[0], [1]], -1)]
        reads = [
            raw.ResourceGather(v.handle, hidden(i), dtype=tl.float64, batch_dims=batch_dims)
            for i, batch_dims in cases[:5]
        ]
        for indices in ([1, 2], [[0], [1]], [[0, 3]]):
            reads.append(raw.ResourceGatherNd(v.handle, hidden(indices), dtype=tl.float64))
        reads.append(raw.VariableShape(v.handle))
        destroy = raw.DestroyResourceOp(v.handle, ignore_lookup_error=False)
        return [*reads, v.initializer, *reads, destroy, v.value, destroy]

    assert_same_steps(build)

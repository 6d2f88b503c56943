"""Makers of what only the data decides: loops, branches, and changes of variables within them."""

import numpy as np

import tensorlet as tl
from fuzz.drawing import dims
from fuzz.makers import inner
from tensorlet import raw_ops as raw


def _small(d):
    return d.tensor(lambda shape: len(shape) < 4 and np.prod(shape) < 3000)


def open_loop(d):
    """Its trips depend on an input, and it may hold a branch or another loop."""
    x = _small(d)
    shape, outside = dims(x), d.like(dims(x))
    limit, table = d.indices([], 6), d.like([5, *shape])
    # A sum of small whole numbers is the same on both engines.
    goal = raw.Floor(raw.ClipByValue(d.placeholder([]) * 3, -1.0, 6.0))
    by_count, nesting = d.chance(0.5), d.randrange(5)

    def goes_on(count, level, *_):
        return count < limit if by_count else raw.LogicalAnd(level < goal, count < 5)

    def step(count, level, a, b):
        def fresh(*more):
            operands = [outside, a, b, *more]
            return tl.identity(inner(d, d.sample(operands, len(operands)), shape))

        if nesting == 0:
            new = tl.cond(raw.Equal(count % 2, 0), fresh, fresh)
        elif nesting == 1:
            start = (count * 0, a)
            new = tl.while_loop(lambda i, _: i < count, lambda i, h: (i + 1, fresh(h)), start)[1]
        else:
            new = fresh(raw.GatherV2(table, count + (nesting == 2), 0))
        return count + 1, level + 1, *d.choice(((new, a), (b, new), (new, new), (new, fresh())))

    count, _, a, b = tl.while_loop(goes_on, step, (limit * 0, 0.0, x, d.like(shape)))
    d.results.append(count)
    return d.sample([a, b], d.randint(1, 2))


def search(d):
    """Like greedy decoding: each trip picks a row, writes it to a list, and may end the loop."""
    rows, most = d.randint(2, 9), d.randint(1, 6)
    shape = [d.length(33) or 1]
    table, successors = d.like([rows, *shape]), d.indices([rows], rows)

    def step(time, token, state, items):
        state = inner(d, [state, raw.GatherV2(table, token, 0)], shape)
        items = raw.TensorListSetItem(items, time, state)
        return time + 1, raw.GatherV2(successors, token, 0), state, items

    items = raw.TensorListReserve(shape, most, element_dtype=tl.float32)
    start = (0, successors[0], d.like(shape), items)
    time, _, state, items = tl.while_loop(
        lambda time, token, *_: raw.LogicalAnd(time < most, raw.NotEqual(token, 0)), step, start
    )
    d.results.append(time)
    stacked = raw.TensorListStack(items, shape, element_dtype=tl.float32)
    return [state, tl.ensure_shape(stacked, [most, *shape])]


def case(d):
    """An index out of range takes the last branch."""
    x = _small(d)
    operands, branches = [x, d.like(dims(x))], []
    for _ in range(d.randint(1, 3)):
        graph = tl.Graph()
        with graph.as_default():
            inputs = [graph.placeholder(tl.float32, dims(x)) for _ in operands]
            y = tl.identity(inner(d, inputs, dims(x)))
        branches.append(graph.to_function(f"case{d.getrandbits(48)}", inputs, [y]))
        d.graph.add_function(branches[-1])
    index = tl.cast(d.indices([], 5), tl.int32) - 1
    (y,) = raw.Case(index, operands, Tout=[tl.float32], branches=branches)
    return tl.ensure_shape(y, dims(x))


def _after(handle, write, shape):
    attrs = {"dtype": tl.float32}
    read = write.graph.add_operation("ReadVariableOp", [handle], attrs, control_inputs=[write])
    return tl.ensure_shape(read.outputs[0], shape)


def _write(d, handle, shape, change, index, earlier):
    """Changes the whole variable, or one row of it."""
    op_type = d.choice(("AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"))
    inputs = [handle, change]
    if shape and shape[0] and d.chance(0.4):
        op_type = "ResourceScatter" + d.choice(("Update", "Add", "Sub"))
        inputs = [handle, index % shape[0], change[0]]
    return change.graph.add_operation(op_type, inputs, control_inputs=earlier)


def stateful_control(d):
    """A variable that a loop or a branch changes, read before, within and after it."""
    x = _small(d)
    shape, count = dims(x), d.indices([], 4)
    before = d.variable(d.array(shape))
    handle, _ = d.variables.pop()  # Other writes would not be ordered with these.
    h = x + before

    def change(index, h):
        graph = raw.Identity(h).graph
        old = graph.add_operation("ReadVariableOp", [handle], {"dtype": tl.float32})
        new = raw.Tanh(inner(d, [h, tl.ensure_shape(old.outputs[0], shape)], shape)) / 8
        return _after(handle, _write(d, handle, shape, new, index, [old]), shape) + h / 2

    kind = d.randrange(3)
    if kind == 0:
        y = tl.cond(count > 1, lambda: change(count + 0, h), lambda: tl.identity(h))
    else:
        limit = count if kind == 1 else 3
        step = lambda i, h: (i + 1, change(i, h))  # noqa: E731
        y = tl.while_loop(lambda i, _: i < limit, step, (count * 0 if kind == 1 else 0, h))[1]
    return [before, y, _after(handle, y.op, shape)]


def counter(d):
    """Integer state, and a buffer that slides as a streaming model's does."""
    x = d.tensor(lambda shape: 0 < len(shape) < 4 and shape[0] > 0)
    kept = d.randint(1, 4)
    shape = [kept, *dims(x)[1:]]
    old = d.variable(d.array(shape))
    handle, _ = d.variables.pop()
    window = raw.ConcatV2([old, x], 0)
    d.assignments.append(raw.AssignVariableOp(handle, window[-kept:]))
    steps = raw.VarHandleOp(dtype=tl.int32, shape=[], shared_name=f"steps{d.getrandbits(48)}")
    d.initializers.append(raw.AssignVariableOp(steps, 0))
    count = raw.ReadVariableOp(steps, dtype=tl.int32)
    d.assignments.append(raw.AssignVariableOp(steps, count + 1))
    return [window, raw.GatherV2(window, count % kept, 0) + tl.cast(count, tl.float32)]


WEIGHTS = {open_loop: 2, search: 1, case: 1, stateful_control: 2, counter: 1}

"""Draws programs of `jax.lax`, as chains of steps with random settings.

All numbers are small and whole, or special, so that every order of summing gives the same bits.
"""

import math
import random

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

DTYPES = ("float32",) * 6 + ("int32", "int32", "int8", "uint32", "float16", "bfloat16")
_LARGEST = 3000
STEPS = []


def step(function):
    STEPS.append(function)
    return function


def pattern(rng, shape, dtype, low=-3, high=4):
    """The same for a symbolic shape as for a fixed one."""
    total = jnp.full(shape, rng.randrange(100), np.int32)
    for axis in range(len(shape)):
        total += lax.broadcasted_iota(np.int32, shape, axis) * rng.randrange(1, 50)
    return (total * total // 3 % (high - low) + low).astype(dtype)


class Draw(random.Random):
    def axes(self, rank, least=0):
        return sorted(self.sample(range(rank), self.randint(min(least, rank), rank)))

    def order(self, rank):
        return self.sample(range(rank), rank)


def _tamed(x):
    return lax.rem(x, x.dtype.type(5))


@step
def transpose(rng, x):
    return x.transpose(rng.order(x.ndim))


@step
def broadcast(rng, x):
    axis = rng.randint(0, x.ndim)
    shape = (*x.shape[:axis], rng.randint(1, 3), *x.shape[axis:])
    return jnp.broadcast_to(jnp.expand_dims(x, axis), shape) if x.ndim < 5 else x


@step
def reshape(rng, x):
    axis = rng.randint(0, x.ndim)
    return x.reshape(*x.shape[:axis], math.prod(x.shape[axis : axis + 2]), *x.shape[axis + 2 :])


@step
def arithmetic(rng, x):
    other = pattern(rng, [rng.choice((n, 1)) for n in x.shape], x.dtype)
    name = rng.choice(["add", "subtract", "multiply", "maximum", "minimum", "less", "equal"])
    pair = rng.sample([x, other], 2)
    y = getattr(jnp, name)(*pair)
    return jnp.where(y, x, other) if y.dtype == bool else y


@step
def with_own_transpose(rng, x):
    order = rng.order(x.ndim)
    return x + (pattern(rng, [x.shape[axis] for axis in order], x.dtype)).transpose(
        np.argsort(order)
    )


@step
def reduce(rng, x):
    axes = tuple(rng.axes(x.ndim))
    if rng.random() < 0.5:
        y = rng.choice([jnp.max, jnp.min])(x, axes, keepdims=True)
    else:
        y = x.astype(np.float32).sum(axes, keepdims=True)
        y = (y % 7 if jnp.issubdtype(x.dtype, np.integer) else _tamed(y)).astype(x.dtype)
    return rng.choice([y.squeeze(axes), y, x - y])


@step
def own_reduce(rng, x):
    wide, axes = jnp.nan_to_num(x.astype("f"), posinf=1, neginf=1).astype("i"), rng.axes(x.ndim)
    return (lax.reduce(wide, np.int32(0), lambda a, b: a + b + a * b, axes) % 5).astype(x.dtype)


@step
def arg_extreme(rng, x):
    found = rng.choice([jnp.argmax, jnp.argmin])(x[None], rng.randint(0, x.ndim))
    return (found % 7).astype(x.dtype)


@step
def cumulative(rng, x):
    function = rng.choice([lax.cummax, lax.cummin])
    return function(x[None], rng.randint(0, x.ndim), rng.random() < 0.5)[0]


@step
def cut(rng, x):
    parts = [slice(None), slice(None), slice(None, None, -1), slice(None, None, 2), slice(-1, None)]
    return x[tuple(rng.choice(parts) for _ in x.shape)]


@step
def concatenate(rng, x):
    other = rng.choice([x + 1, jnp.ones_like(x), pattern(rng, x.shape, x.dtype)])
    return jnp.concatenate(rng.sample([x[None], other[None]], 2), rng.randint(0, x.ndim))


@step
def pad(rng, x):
    low, high = rng.choice([(-1, 2), (2, -1), (0, 0), (1, 0)]), (0, 1, 2)
    config = [rng.choice([(0, 0, 0), (*low, rng.choice(high))]) for _ in x.shape]
    return lax.pad(x, rng.choice([x.dtype.type(2), x.min()]), config)


def _room(x):
    """`x` with at least three items along each axis, so that windows of that size fit."""
    return lax.pad(x, x.dtype.type(1), [(1, 1, 0)] * x.ndim) if x.ndim < 4 else None


@step
def dynamic_slices(rng, x):
    if (x := _room(whole := x)) is None:
        return whole
    sizes = [rng.choice((1, 2, 3, n)) for n in x.shape]
    base = jnp.isfinite(x).sum() % 2
    box = lax.dynamic_slice(x, [base + rng.randint(-3, 4) for _ in sizes], sizes)
    starts = [base * rng.randint(-3, 5) for _ in sizes]
    return rng.choice([box, lax.dynamic_update_slice(x, box + 1, starts)])


def _indexing(rng, x):
    """Dimension numbers for a gather or a scatter, the sizes of its slices, and its indices."""
    roles = [rng.choice(["batch", "point", "point", "window", "rest", "rest"]) for _ in x.shape]
    batching = [axis for axis, role in enumerate(roles) if role == "batch"]
    collapsed = [axis for axis, role in enumerate(roles) if role == "point"]
    targets = [axis for axis, role in enumerate(roles) if role in ("point", "window")]
    rng.shuffle(targets)
    sizes = [
        rng.choice((1, 2, n, n)) if role in ("window", "rest") else 1
        for role, n in zip(roles, x.shape)
    ]
    labels = [*batching, *[None] * rng.randint(0, 2)]
    rng.shuffle(labels)
    batch = [rng.randint(1, 3) if axis is None else x.shape[axis] for axis in labels]
    kept = x.ndim - len(batching) - len(collapsed)
    offsets = sorted(rng.sample(range(len(batch) + kept), kept))
    paired = [labels.index(axis) for axis in batching]
    indices = pattern(rng, (*batch, len(targets)), rng.choice(["int32", "int8"]), -1, 5)
    return [tuple(part) for part in (offsets, collapsed, targets, batching, paired)], sizes, indices


@step
def gather(rng, x):
    if (x := _room(whole := x)) is None:
        return whole
    numbers, sizes, indices = _indexing(rng, x)
    mode = rng.choice(["clip", "fill", "promise_in_bounds"])
    return lax.gather(
        x, indices, lax.GatherDimensionNumbers(*numbers), sizes, mode=mode, fill_value=2
    )


@step
def scatter(rng, x):
    if (x := _room(whole := x)) is None:
        return whole
    numbers, sizes, indices = _indexing(rng, x)
    read = lax.gather(x, indices, lax.GatherDimensionNumbers(*numbers), sizes, mode="clip")
    function = rng.choice(
        [
            lax.scatter,
            lax.scatter_add,
            lax.scatter_max,
            lax.scatter_min,
            lax.scatter_mul,
            lax.scatter_sub,
        ]
    )
    updates = pattern(rng, read.shape, x.dtype, -1, 2)
    if function is lax.scatter:  # Which of several updates wins is not defined.
        updates = jnp.full_like(updates, 4)
    mode = rng.choice(["clip", "drop"])
    return function(x, indices, updates, lax.ScatterDimensionNumbers(*numbers), mode=mode)


@step
def dot(rng, x):
    roles = [rng.choice(["batch", "inner", "free"]) for _ in x.shape]
    shared = [axis for axis in rng.order(x.ndim) if roles[axis] != "free"]
    labels = [*shared, *[None] * rng.randint(0, 2)]
    rng.shuffle(labels)
    y = pattern(
        rng,
        [rng.randint(1, 4) if axis is None else x.shape[axis] for axis in labels],
        x.dtype,
        -1,
        2,
    )
    pairs = []
    for role in ("inner", "batch"):
        own = [axis for axis in shared if roles[axis] == role]
        pairs.append([own, [labels.index(axis) for axis in own]])
    if rng.random() < 0.5:
        x, y, pairs = y, x, [pair[::-1] for pair in pairs]
    wide = np.float32 if jnp.issubdtype(x.dtype, np.floating) else x.dtype
    return _tamed(lax.dot_general(x, y, pairs, preferred_element_type=wide)).astype(x.dtype)


@step
def convolve(rng, x):
    dtype = x.dtype
    x = jnp.nan_to_num(x.astype("f"), posinf=1, neginf=1)
    x = x.astype(rng.choice(["f", "f", "f", "i"]))
    rank, groups, depth = max(x.ndim - 1, 0), rng.choice((1, 1, 2, 3)), rng.randint(1, 2)
    if rank > 3:
        return x.astype(dtype)
    x = (x if x.ndim else x[None])[..., None] + pattern(rng, (groups * depth,), x.dtype)
    by_batch = groups > 1 and rng.random() < 0.3
    x = jnp.concatenate([x + n for n in range(groups)]) if by_batch else x
    taps, outputs = [rng.randint(1, 3) for _ in range(rank)], groups * rng.randint(1, 2)
    kernel = pattern(rng, (*taps, x.shape[-1] if by_batch else depth, outputs), x.dtype, -1, 2)
    strides, spreads, dilations = ([rng.choice((1, 1, 2)) for _ in taps] for _ in range(3))
    padding = []
    for n, dilation in zip(taps, dilations):
        low = rng.randint(-1, 3)
        padding.append((low, (n - 1) * dilation - low + rng.randint(0, 1)))
    orders = [rng.choice([rng.order(rank + 2), list(range(rank + 2))]) for _ in range(3)]
    roles = [(0, rank + 1, *range(1, rank + 1)), (rank + 1, rank, *range(rank))]
    specs = [tuple(map(order.index, role)) for order, role in zip(orders, [*roles, roles[0]])]
    y = lax.conv_general_dilated(
        x.transpose(orders[0]),
        kernel.transpose(orders[1]),
        strides,
        padding,
        spreads,
        dilations,
        lax.ConvDimensionNumbers(*specs),
        **{"batch_group_count" if by_batch else "feature_group_count": groups},
    )
    return (jnp.round(y) % 5).astype(dtype)


def _windows(rng, x):
    taps = [rng.choice((1, 1, 2, 3, 3, 12 if x.ndim < 3 else 2)) for _ in x.shape]
    strides = [rng.choice((1, 2, n)) for n in taps]
    lows = [rng.randrange(n) for n in taps]
    return taps, strides, [(low, n - 1 - low) for low, n in zip(lows, taps)]


@step
def reduce_window(rng, x):
    wide = x.astype(rng.choice(["f", "f", "i"]) if x.dtype == np.int32 else "f")
    taps, strides, padding = _windows(rng, x)
    spreads, dilations = ([rng.choice((1, 1, 1, 2)) for _ in taps] for _ in range(2))
    padding = [(low * d, high * d) for (low, high), d in zip(padding, dilations)]
    least = -np.inf if wide.dtype == "f" else np.iinfo("i").min
    initial, combine = rng.choice(
        [(0, lax.add), (least, lax.max), (-9, lambda a, b: jnp.where((a > b) | (a != a), a, b))]
    )
    y = lax.reduce_window(
        wide, wide.dtype.type(initial), combine, taps, strides, padding, spreads, dilations
    )
    return (jnp.clip(y, -99, 99) % 7).astype(x.dtype)


@step
def pool_gradient(rng, x):
    x = x if x.ndim else x[None]  # XLA aborts on a scalar.
    geometry, wide = _windows(rng, x), jnp.nan_to_num(x.astype("f"), posinf=9, neginf=-9)
    y, pull_back = jax.vjp(lambda a: lax.reduce_window(a, -np.inf, lax.max, *geometry), wide)
    return (pull_back(pattern(rng, y.shape, "f"))[0] % 7).astype(x.dtype)


@step
def sort(rng, x):
    x, axis = x[None], rng.randint(0, x.ndim)
    operands = [x, pattern(rng, x.shape, "i"), pattern(rng, x.shape, x.dtype)]
    return rng.choice(lax.sort(operands, axis, True, rng.randint(1, 2))[::2])[0]


@step
def top_k(rng, x):
    x = jnp.nan_to_num(x[..., None] + pattern(rng, (5,), x.dtype), posinf=9, neginf=-9)
    values, places = lax.top_k(jnp.where(x == 0, 1, x), rng.randint(1, 3))
    return values + places.astype(x.dtype)


@step
def scan(rng, x):
    x = x if x.ndim else x[None]

    def body(carry, row):
        return _tamed(carry + row), jnp.maximum(carry, row)

    last, rows = lax.scan(body, x[0], x, reverse=rng.random() < 0.5)
    return rows + last


@step
def control(rng, x):
    count = (x > 0).sum() % 4
    return rng.choice(
        [
            lambda: lax.switch(count - 1, [lambda: x + 1, lambda: x * 2, lambda: jnp.ones_like(x)]),
            lambda: lax.cond(count > 1, lambda a: a - 1, lambda a: a + x, x),
            lambda: lax.fori_loop(0, count, lambda i, a: a + i.astype(x.dtype) * x, x),
        ]
    )()


class Program:
    """It has one argument, some of whose lengths may be symbolic."""

    def __init__(self, seed, steps=None):
        rng = random.Random(seed)
        self.seed, self.dtype = seed, jnp.dtype(rng.choice(DTYPES))
        self.shape = [rng.choice((1, 2, 3, 4, 7)) for _ in range(rng.randint(0, 3))]
        self.symbolic = ", ".join(rng.choice([name, "_"]) for name in "abc"[: len(self.shape)])
        self.has_specials = jnp.issubdtype(self.dtype, np.floating) and rng.random() < 0.2
        self.steps = steps or [rng.choice(STEPS) for _ in range(rng.randint(1, 4))]
        self._taken = None

    def argument(self, growth=0):
        """With its symbolic lengths longer by `growth`."""
        names = self.symbolic.split(", ")
        shape = [n + growth * (name != "_") for n, name in zip(self.shape, names)]
        rng = np.random.default_rng([self.seed, growth])
        x = np.asarray(rng.integers(0 if self.dtype.kind == "u" else -3, 4, shape)).astype(
            self.dtype
        )
        if self.has_specials:
            x.flat[rng.integers(x.size)] = rng.choice([np.nan, np.inf, -np.inf])
        return x

    def __call__(self, x):
        """The first call must have a fixed shape. It settles how many steps stay small enough."""
        for number, function in enumerate(self.steps[: self._taken]):
            x = function(Draw(f"{self.seed} {number}"), x)
            if self._taken is None and (x.size > _LARGEST or x.ndim > 5):
                self._taken = number + 1
                break
        self._taken = self._taken or len(self.steps)
        return x

    def __repr__(self):
        names = [function.__name__ for function in self.steps]
        return f"{self.dtype}{self.shape} as ({self.symbolic}) through {names}"

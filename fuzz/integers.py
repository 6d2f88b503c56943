"""Quantised `.tflite` ops must give the same bits on both engines, for every target."""

import random

import numpy as np

import tensorlet as tl
from fuzz.drawing import LENGTHS, some_target
from fuzz.guards import guard_pages
from tensorlet import raw_ops as raw
from tests.support.engines import ALL_TARGETS, compiling_for
from tests.support.tflite_cases import CASES, STEPS, assert_same_results


def operators(seed):
    """One builtin operator, in any of its schemes."""
    rng = random.Random(seed)
    name = list(CASES)[seed % len(CASES)]
    content, feeds = CASES[name](seed=seed % 2**32, length=rng.choice(LENGTHS[7:]))

    def run(**options):
        model = tl.load(content, **options)
        runs = [model.run(dict(zip(model.inputs, feeds, strict=True))) for _ in range(STEPS)]
        return [y for results in runs for y in results.values()]

    expected, target = run(engine="reference"), some_target(rng, ALL_TARGETS)
    with compiling_for(target), guard_pages(at_end=rng.random() < 0.7):
        results = run(engine="compiled", threads=rng.randint(1, 3))
    try:
        assert_same_results(results, expected)
    except AssertionError as error:
        raise AssertionError(f"{name} for {target.name}: {error}") from error


class _Chain(random.Random):
    """Integer products and pools, each of which reads the one before."""

    def __init__(self, seed):
        super().__init__(seed)
        self.numbers = np.random.default_rng(seed)
        self.dtype = self.choice((np.int8, np.int8, np.int8, np.uint8, np.uint8, np.int16))

    def values(self, shape, dtype):
        """Now and then only the extremes, at which sums of bytes saturate."""
        limits = np.iinfo(dtype)
        if self.random() < 0.15:
            return self.numbers.choice(np.array([limits.min, limits.max], dtype), shape)
        return self.numbers.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def zero_point(self):
        return 0 if self.dtype is np.int16 else int(self.values((), self.dtype))

    def product(self, op, inputs, shape, filters, depth, **attrs):
        limits, is_unsigned = np.iinfo(self.dtype), self.dtype is np.uint8
        usual = -np.log2(100 * depth**0.5)
        exponents = self.numbers.uniform(usual - 2, usual + self.choice((1, 1, 9)), filters)
        lowest = self.zero_point()
        return op(
            *inputs,
            self.values(shape, np.uint8 if is_unsigned else np.int8),
            self.numbers.integers(-5000, 5000, filters, np.int32),
            2.0 ** (exponents.round() if self.random() < 0.3 else exponents),
            rounding="short" if self.dtype is np.int16 else "twice",
            input_zero_point=self.zero_point(),
            filter_zero_point=self.zero_point() if is_unsigned else 0,
            out_type=self.dtype,
            output_zero_point=lowest,
            output_min=self.choice((lowest, limits.min)),
            output_max=limits.max,
            **attrs,
        )

    def convolution(self, x):
        *_, channels = x.shape
        groups = self.choice([1, 1, channels, *(n for n in (2, 3) if channels % n == 0)])
        filters = groups * (self.choice(LENGTHS) if groups < 4 else self.choice((1, 1, 1, 2)))
        taps = [self.choice((1, 1, 3, 3, 5))] * 2 if self.random() < 0.7 else self.pair(1, 4)
        strides = self.choice(([1, 1], [1, 1], [2, 2], self.pair(1, 3)))
        dilations = self.pair(1, 3) if self.random() < 0.15 else [1, 1]
        fits = all((k - 1) * step < n for k, step, n in zip(taps, dilations, x.shape[1:3]))
        padding = "VALID" if fits and self.random() < 0.4 else "SAME"
        shape = [*taps, channels // groups, filters]
        attrs = {"strides": strides, "dilations": dilations, "padding": padding}
        return self.product(raw._LiteConv2D, [x], shape, filters, np.prod(shape[:3]), **attrs)

    def transposed_convolution(self, x):
        batch, height, width, depth = x.shape
        filters, strides = self.randint(1, 9), self.pair(1, 2)
        size = np.int32([batch, height * strides[0], width * strides[1], filters])
        shape, attrs = [*self.pair(1, 4), filters, depth], {"strides": strides, "padding": "SAME"}
        return self.product(raw._LiteConv2DTranspose, [size, x], shape, filters, depth, **attrs)

    def fully_connected(self, x):
        *outer, depth = x.shape
        if self.random() < 0.4 and outer[2] * depth < 1000:
            outer[2], depth = 1, outer[2] * depth
        units, rows = self.choice(LENGTHS), raw.Reshape(x, [-1, depth])
        y = self.product(raw._LiteMatMul, [rows], [units, depth], units, depth, adj_y=True)
        return raw.Reshape(y, [*outer, units])

    def pool(self, x):
        taps, strides = self.pair(1, 4), self.pair(1, 2)
        if self.random() < 0.5:
            return raw._LiteAvgPool(x, ksize=taps, strides=strides, padding="SAME")
        return raw.MaxPool(x, ksize=[1, *taps, 1], strides=[1, *strides, 1], padding="SAME")

    def elementwise(self, x):
        """Tables and a sum, which may be fused into a product across a reshape."""
        batch, height, width, channels = x.shape
        x = raw.Reshape(x, self.choice(([-1, height, width, channels], [batch, -1, channels, 1])))
        for _ in range(self.randint(0, 2)):
            x = raw._LiteLookup(x, self.values(256 ** np.dtype(self.dtype).itemsize, self.dtype))
        limits = np.iinfo(self.dtype)
        return raw._LiteAdd(
            x,
            self.values(list(x.shape)[self.choice((0, 3)) :], self.dtype),
            combine="add",
            left_shift=15,
            shift=-15,
            x_shift=0,
            y_shift=-1,
            out_type=self.dtype,
            output_min=limits.min,
            output_max=limits.max,
            **{f"{name}_zero_point": self.zero_point() for name in ("x", "y", "output")},
            **{f"{name}multiplier": self.randrange(2**30, 2**31) for name in ("x_", "y_", "")},
        )

    def view(self, x):
        return self.choice((x[..., ::2], x[:, ::-1], raw.Transpose(x, [0, 2, 1, 3])))

    def pair(self, least, most):
        return [self.randint(least, most), self.randint(least, most)]


def products(seed):
    c, graph = _Chain(seed), tl.Graph()
    shape = [c.choice((1, 1, 2, 3)), *c.choices(LENGTHS[:-4], k=2), c.choice(LENGTHS)]
    layers = [
        c.transposed_convolution,
        c.pool,
        c.view,
        c.elementwise,
        c.fully_connected,
        c.convolution,
    ]
    with graph.as_default():
        results = [graph.placeholder(c.dtype, shape)]
        for layer in c.choices(layers, (1, 1, 1, 4, 3, 8), k=c.randint(1, 4)):
            results.append(layer(results[-1]))
    feeds = {results.pop(0): c.values(shape, c.dtype)}
    results = results[-1:] if c.random() < 0.5 else results
    expected, target = (
        tl.Session(graph, engine="reference").run(results, feeds),
        some_target(c, ALL_TARGETS),
    )
    with compiling_for(target), guard_pages(at_end=c.random() < 0.7):
        found = tl.Session(graph, engine="compiled", threads=c.randint(1, 3)).run(results, feeds)
    for y, got, want in zip(results, found, expected):
        np.testing.assert_array_equal(got, want, f"{y.name} for {target.name}", strict=True)

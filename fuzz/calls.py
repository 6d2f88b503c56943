"""Changes valid calls of ops: to extreme values, to large sizes, and to NaN and infinity."""

import math
import random
from contextlib import contextmanager
from functools import cache

import numpy as np

import tensorlet as tl
from fuzz import recorded
from fuzz.guards import guard_pages
from fuzz.mutations import FLOATS, INTEGERS, WIDE_INTEGERS, mutate_bytes
from fuzz.running import MAX_MEMORY, TIMEOUT, only_our_errors
from tensorlet import raw_ops as raw
from tensorlet.backends.cpu import (
    lowering,  # noqa: F401  (the layers register themselves)
    primitives,
)
from tensorlet.backends.cpu.dynamic import region  # noqa: F401  (so do the rules)
from tensorlet.backends.cpu.dynamic.translation import RULES
from tensorlet.core import registry
from tensorlet.core.traits import Trait
from tensorlet.models.file_policy import FilePolicy

LARGE_NUMBERS, LARGE_STRINGS = 1 << 18, 1 << 15
"""Enough to show work that grows faster than the input, with no check of the deadline."""
HOLLOW_LENGTH = 1 << 29
_SPECIALS = (math.nan, math.inf, -math.inf)


class _Call(random.Random):
    def __init__(self, op_type, seed, variant):
        super().__init__(f"{seed} {variant}")
        self.signature = registry.signature_of(op_type)
        self.attrs, inputs = recorded.some_call(op_type, seed)
        self.dtypes, self.values = [x[0] for x in inputs], [x[1].copy() for x in inputs]
        self.is_fed = [self.random() < 0.5 for _ in inputs]

    def results(self, engine, timeout=TIMEOUT):
        """None if the op is refused."""
        graph, feeds = tl.Graph(), {}
        with only_our_errors(), guard_pages(at_end=True):
            with graph.as_default():
                flat = [self._input(graph, feeds, index) for index in range(len(self.values))]
            inputs = self.signature.group_inputs(flat, self.attrs)
            op = graph.add_operation(self.signature.name, inputs, self.attrs)
            no_files = FilePolicy(None, (), ())
            session = tl.Session(
                graph, engine=engine, threads=1, max_memory=MAX_MEMORY, files=no_files
            )
            return session.run(op.outputs, feeds, targets=[op], timeout=timeout)
        return None

    def _input(self, graph, feeds, index):
        dtype, value = self.dtypes[index], self.values[index]
        if dtype is tl.resource:
            stored = graph.constant(value)
            handle = raw.VarHandleOp(dtype=stored.dtype, shape=value.shape, shared_name=str(index))
            first = [raw.AssignVariableOp(handle, stored)]
            return graph.add_operation("Identity", [handle], control_inputs=first).outputs[0]
        if not self.is_fed[index]:
            return graph.constant(value, dtype)
        source = graph.placeholder(dtype)
        feeds[source] = value
        return source

    def free_attrs(self):
        """Those that do not follow from the inputs."""
        counts = {arg.number_attr for arg in self.signature.inputs}
        kinds = ("int", "float", "bool")
        return [k for k, x in self.signature.attrs.items() if x.kind in kinds and k not in counts]

    def spoil_attr(self, name):
        value = self.attrs[name]
        others = {"int": WIDE_INTEGERS, "float": FLOATS, "bool": (False, True)}
        new = self.choice(others[self.signature.attrs[name].kind])
        if isinstance(value, tuple):
            place = self.randint(0, len(value))
            new = (*value[:place], *[new][: self.choice((0, 1, 1, 1))], *value[place + 1 :])
        self.attrs[name] = new

    def spoil_value(self, index):
        value = self.values[index]
        if not value.size:
            return
        place = self.randrange(value.size)
        if value.dtype.hasobject:
            value.flat[place] = mutate_bytes(self, value.flat[place])
            return
        others = WIDE_INTEGERS if value.itemsize == 8 else INTEGERS
        with np.errstate(all="ignore"):
            new = np.array(self.choice(others if value.dtype.kind in "iub" else FLOATS))
            value.flat[place if self.random() < 0.8 else slice(None)] = new.astype(value.dtype)

    def resize(self, lengths):
        """Changes every axis of these lengths, and the numbers that seem to name one."""
        for index, value in enumerate(self.values):
            if value.dtype.kind == "i" and value.ndim < 2 and self.random() < 0.7:
                named = [lengths.get(item, item) for item in value.ravel().tolist()]
                value = np.reshape(named, value.shape).astype(value.dtype)
                if value.size <= 5 and self.random() < 0.7:
                    self.values[index] = value
                    continue
            for axis, length in enumerate(value.shape):
                if length:
                    value = value.take(np.arange(lengths.get(length, length)) % length, axis)
            self.values[index] = value

    def stretch(self, length):
        """Makes the axes of this length huge, in the inputs that are empty."""
        for index, value in enumerate(self.values):
            if not value.size:
                shape = [HOLLOW_LENGTH if n == length else n for n in value.shape]
                if shape.count(HOLLOW_LENGTH) < 3 and math.prod(filter(None, shape)) < 1 << 58:
                    self.values[index] = value.reshape(shape)

    def has_denormal(self):
        """Only compiled code takes it for zero; see docs/numerics.md."""
        floats = (np.abs(value) for value in self.values if value.dtype.kind == "f")
        return any(((x > 0) & (x < np.finfo(x.dtype).tiny)).any() for x in floats)

    def lengths(self):
        return sorted({length for value in self.values for length in value.shape} - {0})


@contextmanager
def _naming(op_type):
    try:
        yield
    except Exception as error:
        raise AssertionError(f"{op_type}: {error!r}") from error


def _pick(op_types, seed):
    return op_types[seed % len(op_types)]


def _compare_engines(c, *, with_floats):
    expected, found = c.results("reference", None), c.results("compiled", None)
    assert (expected is None) == (found is None), "only one engine refuses"
    # A compiled FFT rounds as sums of floats do. All else on complex numbers is exact.
    rounded = "fc" if registry.has_trait(c.signature.name, Trait.SPECTRAL) else "f"
    for got, want in zip(found or (), expected or (), strict=True):
        if np.asarray(want).dtype.kind not in rounded:
            np.testing.assert_array_equal(got, want)
        elif with_floats:
            np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4)


def check_extremes(seed, op_type=None):
    op_type = op_type or _pick(recorded.op_types(), seed)
    for variant in range(10):
        c = _Call(op_type, seed, variant)
        for _ in range(c.choice((1, 1, 2))):
            kind, index = c.randrange(8), c.randrange(len(c.values))
            if kind < 2 and c.free_attrs():
                c.spoil_attr(c.choice(c.free_attrs()))
            elif kind == 2 and c.lengths():
                c.resize({c.choice(c.lengths()): c.choice((0, 0, 1, 17))})
            elif kind == 3:
                value = c.values[index]
                c.values[index] = c.choice((value[None], value.ravel(), value.ravel()[1:])).copy()
            else:
                c.spoil_value(index)
        with _naming(op_type):
            if op_type in RULES and not c.signature.is_stateful and not c.has_denormal():
                _compare_engines(c, with_floats=False)
            else:
                c.results(c.choice(("reference", "compiled")))


def check_large(seed):
    """The timeout and `max_memory` must hold within one op, on large inputs."""
    op_type = _pick(recorded.op_types(), seed)
    for variant in range(2):
        c = _Call(op_type, seed, variant)
        grown = [length for length in c.lengths() if c.random() < 0.6]
        factors = [
            ((LARGE_STRINGS if value.dtype.hasobject else LARGE_NUMBERS) / value.size)
            ** (1 / count)
            for value in c.values
            if value.size and (count := sum(length in grown for length in value.shape))
        ]
        c.resize({length: int(length * min(factors, default=1)) for length in grown})
        with _naming(op_type):
            c.results(c.choice(("reference", "auto")))


def check_hollow(seed):
    """A tensor without elements takes no memory, however long its other axes are."""
    op_type = _pick(recorded.op_types(), seed)
    for variant in range(6):
        c = _Call(op_type, seed, variant)
        if not c.lengths():
            return
        c.resize({c.choice(c.lengths()): 0})
        if c.lengths() and c.random() < 0.7:
            c.stretch(c.choice(c.lengths()))
        counts = [x for x in c.values if x.dtype.kind == "i" and x.itemsize > 2 and x.size]
        if counts and c.random() < 0.5:
            numbers = c.choice(counts)
            numbers.flat[c.choice((-1, c.randrange(numbers.size)))] = HOLLOW_LENGTH
        with _naming(op_type):
            c.results(c.choice(("reference", "compiled")))


@cache
def _compiled_types():
    return [
        name
        for name in recorded.op_types()
        if not registry.signature_of(name).is_stateful
        and (
            primitives.find(name)
            or hasattr(registry.find_rules(name), "decompose")
            or registry.has_trait(name, Trait.TRACEABLE)
        )
    ]


def _must_be_finite(op_type, index):
    """For the exceptions in docs/numerics.md, and for a pool's input, which must fit its result."""
    if "Conv" in op_type:
        return index == (2 if "BackpropFilter" in op_type else 1)
    if op_type.startswith("_LiteMatMul"):
        return True  # Their floats are whole numbers from another op.
    if "BatchNorm" in op_type:
        return index > 0
    return "MaxPool" in op_type and "Grad" in op_type and index < 2


def check_specials(seed):
    """The engines must agree on NaN and infinity, for every op that can be compiled."""
    op_type = _pick(_compiled_types(), seed)
    for variant in range(4):
        c = _Call(op_type, seed, variant)
        if not op_type.startswith("_Lite"):
            c.attrs = {k: tl.float32 if x is tl.float64 else x for k, x in c.attrs.items()}
            c.dtypes = [tl.float32 if x is tl.float64 else x for x in c.dtypes]
        c.is_fed = [dtype is tl.float32 for dtype in c.dtypes]
        for index in np.flatnonzero(c.is_fed):
            value = c.values[index] = c.values[index].astype(np.float32)
            is_free = value.size and not _must_be_finite(op_type, index)
            for _ in range(c.choice((0, 1, 1, 3)) if is_free else 0):
                value.flat[c.randrange(value.size)] = c.choice(_SPECIALS)
        with _naming(op_type):
            _compare_engines(c, with_floats=True)

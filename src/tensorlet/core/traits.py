"""What passes and back ends know of an op without knowing its name."""

from enum import Flag, auto


class Trait(Flag):
    """An op gets its traits where it is registered, as in `@op("MatMul", traits=Trait.HEAVY)`."""

    NONE = 0
    HEAVY = auto()
    """A matmul, a convolution or a pool: work that repays compiling for each shape."""
    GEMM = auto()
    """It is compiled to a GEMM whose weights are its second input."""
    BATCHED = auto()
    """It treats the examples of its first input apart, if it keeps that input's first axis."""
    IRREGULAR = auto()
    """It works on strings, or on lengths that depend on data, so it gains from a dynamic region."""
    SPECTRAL = auto()
    """It gains from a dynamic region too, but needs its lengths and is not worth open ones."""
    SELECTING = auto()
    """It only moves, picks or compares its numbers, so its results need no rounding."""
    ROUNDS_ONCE = auto()
    """On 16-bit floats, it may compute in float32 and round its results."""
    COSTLY = auto()
    """NumPy takes many passes over it, so on large tensors it repays compiling even alone."""
    BULK = auto()
    """Compiled code is only a few times quicker than NumPy, which repays it on huge tensors."""
    TRACEABLE = auto()
    """It is costly, and is decomposed by running its kernel on tracers; see `ops/traceable.py`."""
    SAMPLING = auto()
    """Like `COSTLY`, but its work follows from its result, and each shape takes a plan."""


LARGE_ELEMENTS = 1 << 13
"""Of an input or a result of such an op."""
BULK_ELEMENTS = 1 << 17
LARGE_SAMPLED_RESULT = 1 << 19


class UntraceableError(Exception):
    """The kernel of a `TRACEABLE` op does something that no primitive does."""

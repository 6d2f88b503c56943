"""The rules of Fourier transforms and spectrograms."""

import numpy as np

from tensorlet.backends.cpu.dynamic.script import Operand
from tensorlet.backends.cpu.dynamic.translation import (
    COMPLEX,
    FLOATS,
    Translation,
    require,
    result_form,
    rule,
    value_of,
)
from tensorlet.backends.cpu.kernels.dynamic import fourier
from tensorlet.backends.cpu.kernels.dynamic.routine import Form
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.graph.operation import Operation, Output
from tensorlet.ops.math.fourier import Transform

_LONGEST = 1 << 13
"""Beyond this, a vector of lines leaves the cache."""
_LONGEST_ALONE, _FEWEST_LINES = 1 << 10, 3
_RADICES = (4, 2, 3, 5, 7, 11, 13)
_MOST_LANES = 16


def _prepared(
    t: Translation, length: int | None, sign: int, dtype: DType, *, is_real: bool
) -> tuple[Operand, fourier.Passes]:
    """The roots of unity, and the passes."""
    require(length and length <= _LONGEST and not (is_real and length % 2))
    assert length is not None
    left, radices = length >> is_real, []
    for radix in _RADICES:
        radices += [radix] * (left % radix == 0)
        while left % radix == 0:
            left //= radix
    require(left == 1)
    roots = np.exp(np.arange(length) * (sign * 2j * np.pi / length)).view(np.float64)
    roots[abs(roots) < 1e-9] = 0  # Exactly, so that the last bin of a real line is real.
    # The shortest line that is turned in registers is a spectrogram's.
    lanes = min(1 << (length // 2 + 1).bit_length() - 1, _MOST_LANES)
    return t.constant(roots.reshape(-1, 2), dtype), fourier.Passes(tuple(radices), sign, lanes)


def _has_few_long_lines(x: Output, length: int | None) -> bool:
    """Most lanes would be idle, and NumPy quicker."""
    size = x.spec.size
    return bool(size and length and length > _LONGEST_ALONE and size < _FEWEST_LINES * length)


@rule(*(f"{kind}FFT{rank}" for kind in ("", "I", "R", "IR") for rank in ("", "2D", "3D")))
def _transform(t: Translation, op: Operation, x: Output, given: Output | None = None) -> Operand:
    """An axis at a time. A real one comes first on the way to the spectrum, and last from it."""
    form, rules = result_form(op), op.rules
    assert isinstance(rules, Transform)
    dtype, sign = form.dtype.real_dtype, 1 if rules.is_inverse else -1
    require(x.dtype.real_dtype is dtype and x.dtype in (*FLOATS, *COMPLEX))
    lengths = list(map(x.spec.dim, rules.axes)) if given is None else value_of(given).tolist()
    require(not any(_has_few_long_lines(x, length) for length in lengths))
    axes, y = list(zip(rules.axes, lengths)), t[x]
    for axis, length in axes if rules.is_inverse else reversed(axes):
        roots, passes = _prepared(t, length, sign, dtype, is_real=axis == -1 and given is not None)
        if axis == -1:
            y, _ = t.call(fourier.transform_rows, [y, roots], [form, Form(dtype, 1)], passes=passes)
        elif (length, x.spec.dim(axis)) != (1, 1):
            how = {"passes": passes._replace(most_lanes=_MOST_LANES), "axis": form.rank + axis}
            y, _ = t.call(fourier.transform_columns, [y, roots], [y.form, Form(dtype, 1)], **how)
    return y


@rule("AudioSpectrogram")
def _spectrogram(t: Translation, op: Operation, audio: Output) -> Operand:
    """In double precision, as TensorFlow has it."""
    size = op.attrs["window_size"]
    roots, passes = _prepared(t, 1 << (size - 1).bit_length(), -1, dtypes.float64, is_real=True)
    taper = t.constant(np.hanning(size + 1)[:-1], dtypes.float64)
    inputs = [t[audio], taper, t.constant(op.attrs["stride"]), roots]
    forms, is_squared = [result_form(op), taper.form], bool(op.attrs["magnitude_squared"])
    return t.call(fourier.spectrogram, inputs, forms, passes=passes, is_squared=is_squared)[0]


@rule("ComplexAbs", "Real", "Imag")
def _complex_part(t: Translation, op: Operation, x: Output) -> Operand:
    require(x.dtype is dtypes.complex64 and op.outputs[0].dtype is dtypes.float32)
    return t.one(fourier.complex_part, [t[x]], result_form(op), part=op.type)

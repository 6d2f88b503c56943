"""The rules of the Fourier transforms of audio front ends."""

import numpy as np

from tensorlet.backends.cpu.dynamic.script import Operand
from tensorlet.backends.cpu.dynamic.translation import (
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

_LONGEST = 1 << 13
"""Beyond this, a vector of frames leaves the cache."""


def _tables(t: Translation, length: int, dtype: DType) -> list[Operand]:
    require(2 <= length <= _LONGEST and length.bit_count() == 1)
    roots = np.exp(np.arange(length // 2 + 1) * (-2j * np.pi / length))
    roots[-1] = -1  # Exactly, so that the last bin is real.
    order = np.zeros(1, np.int32)
    while len(order) < length // 2:
        order = np.concatenate([2 * order, 2 * order + 1])
    places = np.column_stack([2 * order, 2 * order + 1]).ravel()
    return [t.constant(roots.view(np.float64), dtype), t.constant(places, dtypes.int32)]


@rule("RFFT", "RFFT2D")
def _real_fft(t: Translation, op: Operation, x: Output, lengths: Output) -> Operand:
    *outer, length = value_of(lengths).tolist()
    require(x.dtype is dtypes.float32 and outer in ([], [1]))
    require(not outer or x.spec.dim(-2) == 1)
    inputs, forms = [t[x], *_tables(t, length, x.dtype)], [result_form(op), Form(x.dtype, 1)]
    return t.call(fourier.real_fft, inputs, forms, axes=1 + len(outer))[0]


@rule("AudioSpectrogram")
def _spectrogram(t: Translation, op: Operation, audio: Output) -> Operand:
    """In double precision, as TensorFlow has it."""
    size = op.attrs["window_size"]
    tables = _tables(t, 1 << (size - 1).bit_length(), dtypes.float64)
    taper = t.constant(np.hanning(size + 1)[:-1], dtypes.float64)
    inputs = [t[audio], taper, t.constant(op.attrs["stride"]), *tables]
    forms, is_squared = [result_form(op), taper.form], bool(op.attrs["magnitude_squared"])
    return t.call(fourier.spectrogram, inputs, forms, is_squared=is_squared)[0]


@rule("ComplexAbs", "Real", "Imag")
def _complex_part(t: Translation, op: Operation, x: Output) -> Operand:
    require(x.dtype is dtypes.complex64 and op.outputs[0].dtype is dtypes.float32)
    return t.one(fourier.complex_part, [t[x]], result_form(op), part=op.type)

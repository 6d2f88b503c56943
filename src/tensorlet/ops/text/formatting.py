"""StringFormat, which prints tensors as `tf.print` does."""

import re
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import UnimplementedError
from tensorlet.core.limits import require_memory
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.text.arrays import strings
from tensorlet.ops.text.numbers import print_float

_NEEDS_ESCAPE = re.compile(rb"""[\x00-\x1f\x7f"'\\]""")
_ESCAPES = {b"\n": b"n", b"\r": b"r", b"\t": b"t", b'"': b'"', b"'": b"'", b"\\": b"\\"}


@op("StringFormat", traits=Trait.IRREGULAR)
class StringFormat(Op):
    T: tuple[DType, ...]
    template: bytes
    placeholder: bytes
    summarize: int

    def infer(self, inputs: list[Spec]) -> Shape:
        found = self.template.count(self.placeholder)
        shapes.merge_dims(found, len(inputs), "the numbers of placeholders and of inputs")
        return ()

    def run(self, inputs: list[Array]) -> Array:
        text, *followers = self.template.split(self.placeholder)
        for tensor, dtype, follower in zip(inputs, self.T, followers):
            if dtype.kind == "handle":
                raise UnimplementedError(f"it cannot describe {dtype.name} values")
            at_ends = tensor.size if self.summarize < 0 else min(self.summarize, tensor.size)
            is_hidden = tensor.ndim == 0 and at_ends == 0
            text += (b"..." if is_hidden else _print_tensor(tensor, at_ends, 0)) + follower
            require_memory(len(text))
        return strings([text], ())


def _print_tensor(tensor: Array, at_ends: int, depth: int) -> bytes:
    """Along each axis, only the first and the last `at_ends` items are shown."""
    if tensor.ndim == 0:
        return _print_element(tensor)
    gap = b" " if tensor.ndim == 1 else b"\n" * (tensor.ndim - 1) + b" " * (depth + 1)
    count = len(tensor)
    head, tail = (
        [_print_tensor(tensor[index, ...], at_ends, depth + 1) for index in indices]
        for indices in (range(min(at_ends, count)), range(max(at_ends, count - at_ends), count))
    )
    rest = [b"...", *tail] if count > 2 * at_ends else tail
    return b"[" + gap.join(head) + b"".join(gap + item for item in rest) + b"]"


def _print_element(element: Array) -> bytes:
    value = element.item()
    if isinstance(value, bytes):
        return b'"%s"' % _NEEDS_ESCAPE.sub(_escape, value)
    if isinstance(value, complex):
        return b"?"  # TensorFlow does not print these.
    if isinstance(value, int):
        return b"%d" % value
    is_double = element.dtype == np.float64
    short, exact = (b"%.15g", b"%.17g") if is_double else (b"%.6g", b"%.9g")
    parsed = float(short % value)
    reads_back = (parsed if is_double else float(np.float32(parsed))) == value
    return print_float(short if reads_back else exact, value)


def _escape(match: Any) -> bytes:
    return b"\\" + _ESCAPES.get(match[0], b"%03o" % match[0][0])

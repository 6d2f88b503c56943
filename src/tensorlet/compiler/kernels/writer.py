"""Ends a kernel whose result is a matrix: applies a formula to it, and stores it."""

from collections.abc import Callable, Sequence

from tensorlet.compiler.kernels.formula import Formula
from tensorlet.compiler.native.emitter import Emitter
from tensorlet.compiler.native.values import Span, Value, concatenate

VECTORS_TOGETHER = 4
"""On how many vectors at a time a long formula works."""

_LINE_BYTES = 64

Place = tuple[Span, int]
"""Some neighbouring columns, and how far they begin from the writer's first."""


class MatrixWriter:
    def __init__(self, k: Emitter, formula: Formula, column: Value) -> None:
        self._k = k
        self._formula = formula
        self._out = k.pointer("out", formula.dtype) + column
        self._out_stride = k.integer("out_stride")
        self._operands = []
        self._hoisted: dict[tuple[int, int], Value] = {}
        for index, (dtype, access) in enumerate(formula.operands):
            start = k.pointer(f"operand{index}", dtype)
            is_dense = access in ("column", "vector")
            stride = k.integer(f"operand{index}_stride") if access in ("vector", "row") else None
            self._operands.append((start + column if is_dense else start, stride, is_dense))

    def write(self, value: Value, row: Value, span: Span, offset: int = 0) -> None:
        self._write_together([value], [row], (span, offset))

    def write_rows(
        self,
        values: Sequence[Sequence[Value]],
        row_at: Callable[[Value | int], Value],
        places: Sequence[Place],
    ) -> None:
        """Stores a tile: for each row, one value per place."""
        k, height = self._k, len(values)
        if not self._formula.is_long or height == 1:
            for index, row in enumerate(values):
                for value, (span, offset) in zip(row, places):
                    self.write(value, row_at(index), span, offset)
            return

        width = len(places) * k.lanes
        spilled = k.stack_array(values[0][0].dtype, height * width)
        for index, row in enumerate(values):
            for number, value in enumerate(row):
                (spilled + index * width + number * k.lanes).store(value)
        together = min(max(VECTORS_TOGETHER // len(places), 1), height)
        if all(span.mask is None for span, _ in places):
            places = [(Span(sum(span.lanes for span, _ in places)), 0)]
        for span, offset in places:
            for index, (_, stride, _) in enumerate(self._operands):
                if stride is None:
                    self._hoisted[index, offset] = self._load(index, None, (span, offset))

        def write_from(first: Value, count: int) -> None:
            indices = [first + turn for turn in range(count)]
            for number, place in enumerate(places):
                start, whole = spilled + number * k.lanes, Span(place[0].lanes)
                rows = [(start + index * width).load(whole) for index in indices]
                self._write_together(rows, list(map(row_at, indices)), place)

        rest = height % together
        with k.loop(height - rest, step=together, runs_once=True) as first:
            write_from(first, together)
        if rest:
            write_from(k.constant(height - rest), rest)

    def prefetch(self, row: Value, columns: int) -> None:
        """Asks for the lines that `write` will touch in one row."""
        streams = [
            (x, step) for x, step, is_dense in self._operands if is_dense and step is not None
        ]
        for start, stride in [(self._out, self._out_stride), *streams]:
            for offset in range(0, columns, _LINE_BYTES // start.dtype.size):
                (start + row * stride + offset).prefetch(level=1)

    def _write_together(self, values: Sequence[Value], rows: Sequence[Value], place: Place) -> None:
        span, offset = place
        results = self._formula.evaluate(
            self._k,
            span.lanes * len(rows),
            lambda index: concatenate([self._load(index, row, place) for row in rows]),
            concatenate(values),
        )
        for index, row in enumerate(rows):
            result = results.shuffle(range(index * span.lanes, (index + 1) * span.lanes))
            (self._out + row * self._out_stride + offset).store(result, span)

    def _load(self, index: int, row: Value | None, place: Place) -> Value:
        span, offset = place
        if (index, offset) in self._hoisted:
            return self._hoisted[index, offset]
        start, stride, is_dense = self._operands[index]
        address = start if stride is None else start + stride * row
        return (address + offset).load(span) if is_dense else address.load().splat(span.lanes)

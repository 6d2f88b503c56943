"""Ends a kernel whose result is a matrix: applies a formula to it, and stores it."""

from collections.abc import Callable, Iterator, Sequence

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Span, Value, concatenate
from tensorlet.backends.cpu.kernels.formula import Formula

VECTORS_TOGETHER = 4
"""On how many vectors at a time a long formula works."""

_LINE_BYTES = 64
_LONGEST_UNROLLED = 23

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
        if not self._formula.is_long:
            for index, row in enumerate(values):
                for value, (span, offset) in zip(row, places):
                    self.write(value, row_at(index), span, offset)
            return

        for run in _runs(places, k.lanes):
            span, offset = places[run.start]
            place = (Span(span.lanes * len(run), span.mask), offset)
            rows = [concatenate(row[run.start : run.stop]) for row in values]
            together = VECTORS_TOGETHER // len(run)
            if height > together and self._formula.cost > _LONGEST_UNROLLED:
                self._write_in_loop(rows, row_at, place, together)
                continue
            for top in range(0, height, together):
                part = range(top, min(top + together, height))
                self._write_together([rows[i] for i in part], list(map(row_at, part)), place)

    def _write_in_loop(
        self,
        values: Sequence[Value],
        row_at: Callable[[Value | int], Value],
        place: Place,
        together: int,
    ) -> None:
        k, height = self._k, len(values)
        whole = Span(_power_of_two(place[0].lanes))
        spilled = k.stack_array(values[0].dtype, height * whole.lanes)
        for index, value in enumerate(values):
            (spilled + index * whole.lanes).store(widened(value, whole.lanes))
        for index, (_, stride, _) in enumerate(self._operands):
            if stride is None:
                self._hoisted[index, place[1]] = self._load(index, None, place)

        def write_from(first: Value, count: int) -> None:
            indices = [first + turn for turn in range(count)]
            rows = [(spilled + index * whole.lanes).load(whole) for index in indices]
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
        # LLVM takes a vector apart, lane by lane, unless its length is a power of two.
        span, offset = place
        lanes = _power_of_two(span.lanes)
        repeats = _power_of_two(len(rows)) - len(rows)

        def joined(parts: Sequence[Value]) -> Value:
            parts = [widened(part, lanes) for part in parts]
            return concatenate(parts + parts[-1:] * repeats)

        results = self._formula.evaluate(
            self._k,
            lanes * (len(rows) + repeats),
            lambda index: joined([self._load(index, row, place) for row in rows]),
            joined(values),
        )
        for index, row in enumerate(rows):
            result = results.shuffle(range(index * lanes, index * lanes + span.lanes))
            (self._out + row * self._out_stride + offset).store(result, span)

    def _load(self, index: int, row: Value | None, place: Place) -> Value:
        span, offset = place
        if (index, offset) in self._hoisted:
            return self._hoisted[index, offset]
        start, stride, is_dense = self._operands[index]
        address = start if stride is None else start + stride * row
        value = (address + offset).load(span) if is_dense else address.load().splat(span.lanes)
        return widened(value, _power_of_two(span.lanes))


def widened(vector: Value, lanes: int) -> Value:
    """With zeros in the added lanes."""
    return vector.shuffle([min(lane, vector.lanes) for lane in range(lanes)], vector.like(0))


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _runs(places: Sequence[Place], lanes: int) -> Iterator[range]:
    """Gathers neighbouring whole vectors by fours and twos."""
    start = 0
    while start < len(places):
        count = VECTORS_TOGETHER
        while count > 1 and not _are_neighbours(places[start : start + count], count, lanes):
            count //= 2
        yield range(start, start + count)
        start += count


def _are_neighbours(places: Sequence[Place], count: int, lanes: int) -> bool:
    is_whole = all(span.lanes == lanes and span.mask is None for span, _ in places)
    return is_whole and places[-1][1] - places[0][1] == (count - 1) * lanes

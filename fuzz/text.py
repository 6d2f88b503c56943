"""Pipelines of string, sparse and ragged ops must give the same results on both engines."""

import numpy as np

import tensorlet as tl
from fuzz.guards import guard_pages
from fuzz.mutations import WIDE_INTEGERS, mutate_bytes
from fuzz.text_makers import KEYS, WEIGHTS, Pipeline
from tensorlet.core import proto

RUNS = 12
MAX_MEMORY = 4 << 20
TIMEOUT = 3
"""A damaged range can give millions of matches, and NumPy takes each through Python."""
_LISTS = {tl.float32: "float_list", tl.int64: "int64_list", tl.string: "bytes_list"}


def _record(p, is_wild):
    """Records that are joined are merged, so a key may come twice."""
    pieces = []
    for key in p.choices(KEYS, k=p.randint(0, 4)) + list(KEYS) * (p.random() < 0.95):
        dtype = p.choice(list(_LISTS)) if is_wild and p.random() < 0.05 else p.kinds[key]
        count = p.choice((0, 1, 4, 70)) if is_wild and p.random() < 0.1 else 2
        make = {tl.float32: p.random, tl.int64: lambda: p.choice(WIDE_INTEGERS), tl.string: p.word}
        feature = {_LISTS[dtype]: {"value": [make[dtype]() for _ in range(count)]}}
        example = proto.Example(features={"feature": {key.decode(): feature}})
        pieces.append(example.SerializeToString())
    record = b"".join(pieces)
    return mutate_bytes(p, record) if is_wild and p.random() < 0.7 else record


def _feeds(p, batch):
    records = [_record(p, False) for _ in range(min(batch, 3))] * batch
    if batch and p.random() < 0.6:
        records[p.randrange(batch)] = _record(p, True)
    errors = np.zeros([8, 2], np.int64)
    for row in errors if p.random() < 0.5 else ():
        row[:] = p.choice((-1, 0, 0, 1, 1, 2, 3, 5, batch)), p.choice((-1, 1, *WIDE_INTEGERS))
    return {
        p.lines: np.array([p.word(p.choice((3, 12, 12, 200))) for _ in range(batch)], object),
        p.records: np.array(records[:batch], object),
        p.numbers: np.int64([p.choice((*range(9), *WIDE_INTEGERS[-9:])) for _ in range(batch)]),
        p.errors: errors,
    }


def _outcomes(p, fetches, runs, engine):
    """For each run, its results or its error."""
    session = tl.Session(p.graph, engine=engine, threads=1, max_memory=MAX_MEMORY)
    session.run([], targets=p.initializers)
    for feeds in runs:
        try:
            yield session.run(fetches, feeds, timeout=TIMEOUT)
        except tl.errors.InternalError:
            raise
        except tl.errors.Error as error:
            assert "Unable to allocate" not in error.message, error.message
            yield error


def check(seed):
    p = Pipeline(seed)
    with p.graph.as_default():
        while len(p.results) < 2:
            for make in p.choices(list(WEIGHTS), WEIGHTS.values(), k=p.randint(1, 6)):
                make(p)
    fetches = [y for y in p.results[:-1] if p.random() < 0.5] + p.results[-1:]
    batches = p.sample((0, 1, 2, 3, 7, 40), 2)
    runs = [_feeds(p, p.choice(batches)) for _ in range(RUNS)]
    expected = list(_outcomes(p, fetches, runs, "reference"))
    with guard_pages(at_end=p.random() < 0.7):
        found = list(_outcomes(p, fetches, runs, p.choice(("compiled", "auto"))))
    for index, pair in enumerate(zip(found, expected)):
        if isinstance(pair[1], tl.errors.DeadlineExceededError):
            continue  # There is nothing to compare with. Compiled code may not be the slower one.
        # The engines differ in memory, and may meet two faults in either order.
        if any(isinstance(x, tl.errors.ResourceExhaustedError) for x in pair):
            continue
        errors = [x for x in pair if isinstance(x, Exception)]
        assert len(errors) != 1, f"only one engine refuses run {index}: {errors} {pair[0]!r:.40}"
        for y, got, want in () if errors else zip(fetches, *pair, strict=True):
            place, got, want = f"{y.name} in run {index}", np.asarray(got), np.asarray(want)
            assert (got.dtype, got.shape) == (want.dtype, want.shape), place
            if y.dtype.is_floating:
                np.testing.assert_allclose(got, want, rtol=1e-4, err_msg=place)
            else:
                assert got.ravel().tolist() == want.ravel().tolist(), place

"""Ctrl-C at any point of a first or later run must leave the model working."""

import contextlib
import sys

import numpy as np

import tensorlet as tl
from fuzz.graphs import draw_feeds, draw_graph


@contextlib.contextmanager
def _interrupted_at(count):
    """Python delivers a signal as a function starts. Yields a list that gains one item for each."""
    calls = []

    def on_event(frame, event, _):
        # No code can clean up after a signal that lands before its clean-up has begun.
        if event == "call" and frame.f_code.co_name not in ("__exit__", "__del__"):
            calls.append(None)
            if len(calls) == count:
                raise KeyboardInterrupt

    with contextlib.suppress(KeyboardInterrupt):
        sys.setprofile(on_event)
        try:
            yield calls
        finally:
            sys.setprofile(None)


def check(seed):
    d = draw_graph(seed)
    feeds = draw_feeds(d, is_wild=False)
    options = {"engine": d.choice(("compiled", "auto", "reference")), "threads": d.randint(1, 2)}

    def run(session):
        session.run([], targets=d.initializers)
        return session.run(d.results, feeds, targets=d.assignments)

    try:
        expected = run(tl.Session(d.graph, **options))
    except tl.errors.InvalidArgumentError:
        return
    session, counts = tl.Session(d.graph, **options), []
    for _ in range(2):
        with _interrupted_at(None) as calls:
            run(session)
        counts.append(len(calls))
    session = tl.Session(d.graph, **options)
    for count in (counts[0], counts[1], counts[1], counts[1]):
        with _interrupted_at(d.randint(1, count)):
            run(session)
        for got, want in zip(run(session), expected):
            np.testing.assert_array_equal(got, want)

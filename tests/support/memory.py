"""A bound on what Python and NumPy allocate."""

import tracemalloc
from contextlib import contextmanager


@contextmanager
def allocating_at_most(nbytes):
    tracemalloc.start()
    try:
        yield
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= nbytes

"""Loads and runs a model that may be damaged. Only tensorlet's own errors may come of it."""

import contextlib
import io
import math
import warnings

import numpy as np

import tensorlet as tl
from fuzz.guards import guard_pages
from tensorlet.models.file_policy import FilePolicy

MAX_MEMORY = 32 << 20
TIMEOUT = 1.0


@contextlib.contextmanager
def only_our_errors():
    """An InternalError is ours too, but it reports a fault of ours."""
    with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
        warnings.simplefilter("ignore")
        try:
            yield
        except tl.errors.InternalError:
            raise
        except tl.errors.Error as error:
            assert "\x1b" not in str(error), "the message can steer a terminal"
            # This is how NumPy fails, when a size has got past `max_memory`.
            assert "Unable to allocate" not in error.message, error.message
            assert "out of memory" not in error.message, error.message


def run_node(op, feeds, engine):
    """Runs one node, with no access to files. A reference may name a variable without a value."""
    no_files = FilePolicy(None, (), ())
    session = tl.Session(op.graph, engine=engine, max_memory=MAX_MEMORY, files=no_files)
    session.run([y for y in op.outputs if not y.is_ref], feeds, targets=[op], timeout=TIMEOUT)


def some_value(rng, spec):
    shape = [] if spec.shape.rank is None else spec.shape.as_list()
    shape = [2 if length is None else length for length in shape]
    if math.prod(length or 1 for length in shape) > 1 << 18:
        shape = [1] * len(shape)
    if spec.dtype in (tl.string, tl.resource, tl.variant):
        return np.full(shape, b"a b", object)
    values = np.random.default_rng(rng.getrandbits(32)).uniform(0, 3, shape)
    return np.asarray(values).astype(spec.dtype.dtype)


def load_and_run(rng, source, **options):
    engine = rng.choice(("auto", "reference", "compiled"))
    with only_our_errors(), guard_pages(at_end=rng.random() < 0.7):
        model = tl.load(
            source, engine=engine, threads=1, max_memory=MAX_MEMORY, timeout=TIMEOUT * 10, **options
        )
        for name in list(model.signatures) or [None]:
            specs = model.inputs if name is None else model.signatures[name].inputs
            with only_our_errors():
                inputs = {key: some_value(rng, spec) for key, spec in specs.items()}
                model.run(inputs, signature=name, timeout=TIMEOUT)
        list(model.variables)

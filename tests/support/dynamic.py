"""Holds dynamic regions against the reference kernels, on seeded inputs and on damaged ones."""

from unittest import mock

import numpy as np

import tensorlet as tl
from tensorlet.executable.verifier import verify
from tensorlet.graph.body import Body
from tensorlet.runtime import plan as plans
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import kinds_of_step

_ODD_INTEGERS = [-1, 0, 1, 2, 7, -3, 2**31 - 1, -(2**31), 2**62, -(2**63), 2**63 - 1]
_MEMORY = 1 << 22


def texts(*items):
    return np.array(items, object)


def random_texts(rng, shape, alphabet=b"ab ,A", longest=12):
    result = np.empty(shape, object)
    for index in np.ndindex(result.shape):
        result[index] = bytes(rng.choice(list(alphabet), rng.integers(longest + 1)).tolist())
    return result


def random_splits(rng, dtype=np.int64):
    return np.cumsum([0, *rng.integers(0, 5, rng.integers(0, 6))]).astype(dtype)


def damaged(rng, arrays):
    """The same arrays, of which one is shorter along an axis or has an odd integer."""
    arrays = [array.copy() for array in arrays]
    chosen = rng.integers(len(arrays))
    array = arrays[chosen]
    if array.size and array.dtype.kind == "i" and rng.random() < 0.7:
        array.flat[rng.integers(array.size)] = np.array(rng.choice(_ODD_INTEGERS)).astype(
            array.dtype
        )
    elif array.size and array.ndim:
        arrays[chosen] = np.delete(array, -1, rng.integers(array.ndim))
    return arrays


class Pair:
    """One graph, for inputs of any lengths, as a single dynamic region and on NumPy."""

    def __init__(self, function, *examples, fixed=(), setup=None):
        """The inputs at `fixed` keep their shapes. `setup` builds a node that runs first."""
        graph = tl.Graph()
        inputs = [graph.placeholder(tl.as_dtype(x.dtype), [None] * x.ndim) for x in examples]
        with graph.as_default():
            known = [
                tl.raw_ops.Reshape(tensor=x, shape=examples[index].shape) if index in fixed else x
                for index, x in enumerate(inputs)
            ]
            results = function(*known)
            first = Body(graph, [], [], [] if setup is None else [setup()])
        body = Body(graph, inputs, _flattened(results))
        runtimes = [Runtime(engine=engine, max_memory=_MEMORY) for engine in ("reference", "auto")]
        for runtime in runtimes:
            runtime.prepare(first).run([])
        self.reference, self.program = (runtime.prepare(body) for runtime in runtimes)
        always = {"is_irregular": True, "is_long": True, "compiles_from": None}
        self.program.policy = self.program.policy._replace(**always)
        with mock.patch("tensorlet.backends.cpu.dynamic.partition._is_worthwhile"):
            plan = self.program.plan_for(examples)
        assert kinds_of_step(plan) == ["DynamicRegion"]
        verify(plan.executable)

    def native(self, arrays):
        """None if the region leaves these inputs to the reference kernels."""
        with mock.patch.object(plans, "run_reference", side_effect=_Faulted):
            try:
                return self.program.run(arrays)
            except _Faulted:
                return None

    def check(self, arrays, *, may_fault=False, exactly=False):
        """Whether the region took them."""
        found = self.native(arrays)
        if found is None and may_fault:
            return False
        # Only the reference kernels count the other axes of an empty tensor as memory.
        with mock.patch("tensorlet.core.kernel.is_metered", return_value=False):
            expected = self.reference.run(arrays)
        assert found is not None, arrays
        for got, want in zip(found, expected, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape), arrays
            if exactly:
                assert got.tobytes() == want.tobytes(), arrays
            elif got.dtype.kind == "f":
                np.testing.assert_allclose(got, want, 1e-6, 1e-6)
            else:
                assert got.ravel().tolist() == want.ravel().tolist(), arrays
        return True


def _flattened(results):
    is_nested = isinstance(results, list | tuple)
    return [y for item in results for y in _flattened(item)] if is_nested else [results]


class _Faulted(BaseException):
    pass


def assert_runs_natively(function, make_inputs, *, rounds=30, **options):
    """Right inputs give the reference's results. Damaged ones do too, or else are a fault."""
    rng = np.random.default_rng(0)
    pair = Pair(function, *map(np.asarray, make_inputs(rng)), **options)
    for _ in range(rounds):
        arrays = list(map(np.asarray, make_inputs(rng)))
        pair.check(arrays)
        for _ in range(3):
            pair.check(damaged(rng, arrays), may_fault=True)

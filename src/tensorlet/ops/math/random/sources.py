"""Where a random op gets its generator: from its attrs, its inputs or a variable."""

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.context import KernelContext
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.registry import Op, op
from tensorlet.core.resources import Cell, Lock, unbox
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.math.random.philox import BLOCKS_PER_SAMPLE, Philox

PHILOX, THREEFRY, AUTO_SELECT = 1, 2, 3


class NodeGenerator:
    """How far a node with fixed seeds has come in this session."""

    def __init__(self, generator: Philox) -> None:
        self.generator = generator
        self.lock = Lock()


class SeededOp(Op):
    """An op that gives new values on each run; its seeds make the whole sequence repeatable."""

    seed: int
    seed2: int
    needs_context = True
    differentiable = False

    @property
    def state_name(self) -> str:
        return f"{self.op_type}/{self.node_name}/{self.seed}/{self.seed2}"

    def reserve(self, context: KernelContext, blocks: int) -> Philox:
        """A generator whose next `blocks` blocks no other run gets."""
        first = Philox.from_seeds(self.seed, self.seed2)
        if not (self.seed or self.seed2):
            return first
        state = context.resources.get(
            "_random", self.state_name, NodeGenerator, lambda: NodeGenerator(first)
        )
        with state.lock:
            generator, state.generator = state.generator, state.generator.skipped(blocks)
        return generator


def check_seed(seed: Spec) -> None:
    shapes.merge(seed.shape, (2,), "the shape of the seed and that of a pair")


def check_key(key: Spec, counter: Spec, algorithm: Spec) -> None:
    shapes.merge(key.shape, (1,), "the shape of the key and the one expected")
    counter.require_rank(1, "the counter")
    algorithm.require_rank(0, "the algorithm")
    algorithm.item()  # An eager call is compiled for the values that its rule reads.


def _check_algorithm(algorithm: int) -> None:
    if algorithm == THREEFRY:
        raise UnimplementedError("the ThreeFry algorithm, which TensorFlow has only under XLA")
    if algorithm not in (PHILOX, AUTO_SELECT):
        raise InvalidArgumentError(f"there is no random algorithm number {algorithm}")


def from_key(key: Array, counter: Array, algorithm: Array) -> Philox:
    _check_algorithm(algorithm.item())
    if len(counter) < 2:
        raise InvalidArgumentError(f"the counter must have 2 elements, but has {len(counter)}")
    return Philox.from_state([*counter[:2].tolist(), key.item()])


def from_variable(handle: Array, algorithm: Array | None, samples: int) -> Philox:
    """The generator in a variable, which moves on by `samples`.

    Without `algorithm`, the variable's first element names it.
    """
    cell = unbox(handle, Cell)
    start = int(algorithm is None)
    with cell.lock:
        state = cell.read()
        if cell.dtype is not dtypes.int64 or state.ndim != 1 or len(state) < start + 3:
            found = Spec(cell.dtype, state.shape)
            raise InvalidArgumentError(f"the state must be int64[{start + 3}], but is {found}")
        _check_algorithm(state[0] if algorithm is None else algorithm.item())
        generator = Philox.from_state(state[start : start + 3].tolist())
        state = state.copy()
        state[start : start + 3] = generator.skipped(samples * BLOCKS_PER_SAMPLE).state()
        cell.write(state, is_fresh=True)
    return generator


@op("RngReadAndSkip")
class RngReadAndSkip(Op):
    differentiable = False

    def infer(self, handle: Spec, algorithm: Spec, samples: Spec) -> Shape:
        algorithm.require_rank(0, "the algorithm")
        samples.require_rank(0, "the number of samples to skip")
        return (3,)

    def run(self, handle: Array, algorithm: Array, samples: Array) -> Array:
        return from_variable(handle, algorithm, samples.item()).state().view(np.int64)


@op("RngSkip")
class RngSkip(Op):
    def infer(self, handle: Spec, algorithm: Spec, samples: Spec) -> None:
        algorithm.require_rank(0, "the algorithm")
        samples.require_rank(0, "the number of samples to skip")

    def run(self, handle: Array, algorithm: Array, samples: Array) -> None:
        from_variable(handle, algorithm, samples.item())


@op("StatelessRandomGetAlg")
class GetAlgorithm(Op):
    def infer(self) -> Shape:
        return ()

    def run(self) -> int:
        return PHILOX


@op("StatelessRandomGetKeyCounter")
class GetKeyCounter(Op):
    def infer(self, seed: Spec) -> list[Shape]:
        check_seed(seed)
        return [(1,), (2,)]

    def run(self, seed: Array) -> list[Array]:
        state = Philox.from_stateless_seed(seed).state()
        return [state[2:], state[:2]]


@op("StatelessRandomGetKeyCounterAlg")
class GetKeyCounterAlgorithm(GetKeyCounter):
    def infer(self, seed: Spec) -> list[Shape]:
        return [*super().infer(seed), ()]

    def run(self, seed: Array) -> list[Array]:
        return [*super().run(seed), np.array(PHILOX)]

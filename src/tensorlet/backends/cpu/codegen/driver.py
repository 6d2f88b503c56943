"""The native loop that walks a region's table of steps, and the one in which workers help it."""

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Pointer, Value, at_most, select
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.executable.driver import (
    ARGUMENT_WORDS,
    CALL_HEADER_WORDS,
    LINE_WORDS,
    MAX_ARGUMENTS,
    MOVE_WORDS,
    Coordinate,
    GroupWord,
    Pool,
    State,
    StepWord,
    When,
)

IDLE_SPINS = 8000
"""How long a worker waits for another run before it sleeps: a few hundred microseconds."""


@dataclass(frozen=True)
class Driver:
    """Takes a state, and runs steps until they end, a fault, or a slice of work is done."""

    has_helpers: bool = True
    """Without them there is less to compile."""

    parameters = ()

    def emit(self, k: Emitter) -> None:
        state = k.arguments
        table, pool = _words(state[State.TABLE]), _words(state[State.POOL])
        spent = k.variable(0)

        def has_more() -> Value:
            has_time = spent.get() < state[State.SLICE]
            return (state[State.STEP] < state[State.STOP]) & state[State.FAULT].equals(0) & has_time

        with k.flushing_denormals(), k.while_(has_more):
            step = table + state[State.STEP] * StepWord.SIZE
            first = state[State.TASK]
            count = at_most(step[StepWord.TASKS] - first, step[StepWord.SLICE_TASKS])
            is_shared = k.constant(False, dtypes.bool)
            if self.has_helpers:
                is_worthy = step[StepWord.SHARING] >= state[State.LEAST_SHARING]
                is_shared = is_worthy & state[State.POOL].differs(0)
                with k.when(is_shared):
                    _share(k, pool, state, step, count)
            with k.when(~is_shared), k.loop(count) as done:
                task = first + in_turn(state[State.ITERATION], done, count)
                _run_task(k, state, step, task, k.constant(0))
            spent.set(spent.get() + step[StepWord.COST])
            is_finished = first + count >= step[StepWord.TASKS]
            state[State.TASK] = select(is_finished, 0, first + count)
            with k.when(is_finished & state[State.FAULT].equals(0)):
                _advance(k, state, step)


@dataclass(frozen=True)
class Worker:
    """Helps with the steps that a pool is given, and returns once it has been idle for a while."""

    parameters = ("pool", "worker")

    def emit(self, k: Emitter) -> None:
        pool, worker = k.pointer("pool", dtypes.int64), k.integer("worker")
        idle = k.variable(0)
        with k.flushing_denormals(), k.while_(lambda: idle.get() < IDLE_SPINS):
            is_wanted = (pool + Pool.ACTIVE).load_acquire() > worker
            with k.when(is_wanted & (_unclaimed(pool, worker).load_acquire() > 0)):
                _claim_tasks(k, pool, worker)
            k.pause()
            idle.set(select(is_wanted, 0, idle.get() + 1))


def in_turn(iteration: Value, done: Value, total: Value, count: int = 1) -> Value:
    """The first of the `count` pieces of work that come after `done` others, of `total`.

    Every other iteration takes them backwards, to begin with the weights that are still in
    cache. A recurrent step has few rows, so it does little but wait for its weights.
    """
    return select((iteration & 1).equals(0), done, total - done - count)


def _words(address: Value) -> Pointer:
    return Pointer.at(address, dtypes.int64)


def _unclaimed(pool: Pointer, thread: Value) -> Pointer:
    return pool + Pool.UNCLAIMED + thread * LINE_WORDS


def _share_of(tasks: Value, thread: Value, threads: Value) -> tuple[Value, Value]:
    """A thread's first task, and how many it has: neighbours, so it finds its results in cache."""
    start, stop = ((tasks * each + threads - 1) // threads for each in (thread, thread + 1))
    return start, stop - start


def _advance(k: Emitter, state: Pointer, step: Pointer) -> None:
    when, following = step[StepWord.JUMP], state[State.STEP] + 1
    state[State.STEP] = following
    with k.when(when.differs(When.NEVER)):
        iteration = state[State.ITERATION] + 1
        counts = when.equals(When.ITERATIONS_REMAIN)
        repeats = counts & (iteration < step[StepWord.ITERATIONS])
        holds = (state + State.CONDITION).viewed_as(dtypes.bool).load()
        jumps = repeats | when.equals(When.ALWAYS) | (when.equals(When.IF_FALSE) & ~holds)
        state[State.STEP] = select(jumps, step[StepWord.TARGET], following)
        with k.when(counts):
            state[State.ITERATION] = select(repeats, iteration, 0)


def _share(k: Emitter, pool: Pointer, state: Pointer, step: Pointer, tasks: Value) -> None:
    threads = pool[Pool.THREADS]
    pool[Pool.STATE], pool[Pool.STEP] = state.address, step.address
    pool[Pool.TASKS], pool[Pool.DONE] = tasks, 0
    with k.loop(threads) as thread:
        _, count = _share_of(tasks, thread, threads)
        _unclaimed(pool, thread).store_release(count)
    _claim_tasks(k, pool, k.constant(0))
    with k.while_(lambda: (pool + Pool.DONE).load_acquire() < tasks):
        k.pause()


def _claim_tasks(k: Emitter, pool: Pointer, worker: Value) -> None:
    """Runs this thread's share, and then whatever the others have not claimed of theirs."""
    threads = pool[Pool.THREADS]
    finished = k.variable(0)
    with k.loop(threads) as turn:
        owner = (worker + turn) % threads
        unclaimed = _unclaimed(pool, owner)
        with k.while_(lambda: unclaimed.load_acquire() > 0):
            left = unclaimed.fetch_add(k.constant(-1))
            with k.when(left > 0):
                # The step cannot change while a claimed task of it is not reported as done.
                state, step = _words(pool[Pool.STATE]), _words(pool[Pool.STEP])
                start, count = _share_of(pool[Pool.TASKS], owner, threads)
                task = start + in_turn(state[State.ITERATION], count - left, count)
                _run_task(k, state, step, state[State.TASK] + task, worker)
                finished.set(finished.get() + 1)
    with k.when(finished.get() > 0):
        (pool + Pool.DONE).fetch_add(finished.get())


def _run_task(k: Emitter, state: Pointer, step: Pointer, task: Value, worker: Value) -> None:
    table = _words(state[State.TABLE])
    found, place = k.variable(table + step[StepWord.GROUPS]), k.variable(task)
    with k.while_(lambda: place.get() >= found.get()[GroupWord.TASKS]):
        place.set(place.get() - found.get()[GroupWord.TASKS])
        found.set(found.get() + GroupWord.SIZE)
    group, counters = found.get(), k.stack_array(dtypes.int64, len(Coordinate))
    for counter, start in zip(Coordinate, (place.get(), 0, 0, state[State.ITERATION], worker)):
        counters[counter] = start
    inner, middle = group[GroupWord.INNER], group[GroupWord.MIDDLE]
    with k.when(place.get() >= inner):
        line = place.get() // inner
        for counter, index in zip(Coordinate, (place.get() % inner, line % middle, line // middle)):
            counters[counter] = index
    arguments = k.stack_array(dtypes.int64, MAX_ARGUMENTS)
    call = k.variable(table + group[GroupWord.CALLS])
    with k.loop(group[GroupWord.CALL_COUNT]), k.when(state[State.FAULT].equals(0)):
        address, argument_count, move_count = (call.get()[i] for i in range(CALL_HEADER_WORDS))
        first = call.get() + CALL_HEADER_WORDS
        with k.loop(argument_count) as index:
            words = first + index * ARGUMENT_WORDS
            arguments[index] = words[0] + state[words[1] + State.BASES]
        moves = first + argument_count * ARGUMENT_WORDS
        with k.loop(move_count) as index:
            words = moves + index * MOVE_WORDS
            arguments[words[0]] = arguments[words[0]] + counters[words[1]] * words[2]
        k.call(address, arguments)
        call.set(moves + move_count * MOVE_WORDS)

"""The words that a region's table, its driver and its worker threads agree on.

A table is an array of int64 words. It begins with its steps; a step has groups, a group is a grid
of like tasks, and a task makes the group's calls in order. The tasks of one step may run at once.
A call is its kernel's address, the numbers of its arguments and of its moves, and then those:

    an argument (value, slot)          begins as value + bases[slot]
    a move (argument, counter, step)   adds counter * step to it

So one table serves every arena, version of the weights and thread. Loops and branches are steps
that have no tasks, and jump.
"""

from enum import IntEnum
from typing import NamedTuple

NO_BASE, ARENA_BASE, FAULT_BASE, FIRST_FREE_BASE = range(4)
MAX_ARGUMENTS = 128
SLICE_NANOSECONDS = 30_000_000
"""The estimated work after which the driver returns to Python, for deadlines and Ctrl-C."""
LINE_WORDS = 16
"""Words that different threads write lie this far apart."""


class State(IntEnum):
    """The words of one running call. The bases follow them."""

    STEP = 0
    TASK = 1
    """The first of the step's tasks that has not run."""
    ITERATION = 2
    STOP = 3
    TABLE = 4
    POOL = 5
    FAULT = 6
    """A kernel leaves a `FaultCode` here, and the driver stays at that step."""
    CONDITION = 7
    """A kernel leaves a bool in its first byte, for the next jump."""
    SLICE = 8
    """The estimated nanoseconds after which the driver returns."""
    LEAST_SHARING = 9
    """The steps of this `Sharing` or above go to the pool."""
    BASES = 10


class FaultCode(IntEnum):
    INDEX = 1
    CHECK = 2
    UNUSUAL = 3
    """The data may be valid, but only the reference kernels handle it."""

    @property
    def meaning(self) -> str:
        return {
            FaultCode.INDEX: "an index is out of range",
            FaultCode.CHECK: "its data fails a check",
            FaultCode.UNUSUAL: "its data needs the reference kernels",
        }[self]


class Fault(NamedTuple):
    """What a region gives in place of its results."""

    code: FaultCode = FaultCode.UNUSUAL
    op_type: str = ""
    node: str = ""
    has_changed_state: bool = False
    """Whether variables have changed in place, so that its nodes cannot run again."""


class StepWord(IntEnum):
    TASKS = 0
    GROUPS = 1
    SLICE_TASKS = 2
    """So many run before the driver may return."""
    COST = 3
    """Of those."""
    SHARING = 4
    JUMP = 5
    TARGET = 6
    ITERATIONS = 7
    SIZE = 8


class Sharing(IntEnum):
    """Whether the tasks of a step are worth handing to other threads."""

    NEVER = -1
    ON_TRIAL = 0
    ALWAYS = 1


class When(IntEnum):
    """When a step is followed by its target, in place of the next one."""

    NEVER = 0
    ALWAYS = 1
    IF_FALSE = 2
    ITERATIONS_REMAIN = 3
    """This counts the iteration, so such loops do not nest."""


class GroupWord(IntEnum):
    TASKS = 0
    INNER = 1
    MIDDLE = 2
    """The grid's lengths along those axes."""
    CALL_COUNT = 3
    CALLS = 4
    SIZE = 5


class Coordinate(IntEnum):
    """What a move multiplies. The first three are a task's place in its grid."""

    INNER = 0
    MIDDLE = 1
    OUTER = 2
    ITERATION = 3
    WORKER = 4


CALL_HEADER_WORDS, ARGUMENT_WORDS, MOVE_WORDS = 3, 2, 3


class Pool(IntEnum):
    """The words that a pool's threads share. A line per thread follows: its unclaimed tasks."""

    THREADS = 0
    ACTIVE = 1
    """How many threads are wanted; 0 between calls."""
    STATE = LINE_WORDS
    STEP = LINE_WORDS + 1
    TASKS = LINE_WORDS + 2
    """How many of that step's are shared out."""
    DONE = 2 * LINE_WORDS
    UNCLAIMED = 3 * LINE_WORDS

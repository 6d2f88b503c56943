"""The words that a region's table, its driver and its worker threads agree on.

A table is an array of int64 words. It begins with its steps; a step has groups, a group has
`count` like tasks, and a task makes the group's calls in order. The tasks of one step may run at
once. Each argument of a call is worked out as

    value + bases[slot] + task * per_task + iteration * per_iteration + worker * per_worker

so one table serves every arena, version of the weights and thread. Loops and branches are steps
that have no tasks, and jump.
"""

from enum import IntEnum

NO_BASE, ARENA_BASE, FAULT_BASE, FIRST_FREE_BASE = range(4)
MAX_ARGUMENTS = 128
SLICE_NANOSECONDS = 30_000_000
"""The estimated work after which the driver returns to Python, for deadlines and Ctrl-C."""
LINE_WORDS = 16
"""Words that different threads write lie this far apart."""


class State(IntEnum):
    """The words of one running call. The bases follow them."""

    STEP = 0
    ITERATION = 1
    STOP = 2
    TABLE = 3
    POOL = 4
    FAULT = 5
    """A kernel sets this when it meets data that only the reference kernels handle."""
    CONDITION = 6
    """A kernel leaves a bool in its first byte, for the next jump."""
    SLICE = 7
    """The estimated nanoseconds after which the driver returns."""
    LEAST_SHARING = 8
    """The steps of this `Sharing` or above go to the pool."""
    BASES = 9


class StepWord(IntEnum):
    TASKS = 0
    GROUPS = 1
    COST = 2
    SHARING = 3
    JUMP = 4
    TARGET = 5
    ITERATIONS = 6
    SIZE = 7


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
    COUNT = 0
    CALL_COUNT = 1
    CALLS = 2
    SIZE = 3


CALL_HEADER_WORDS = 2
"""The kernel's address and the number of arguments."""
ARGUMENT_WORDS = 5


class Pool(IntEnum):
    """The words that a pool's threads share. A line per thread follows: its unclaimed tasks."""

    THREADS = 0
    ACTIVE = 1
    """How many threads are wanted; 0 between calls."""
    STATE = LINE_WORDS
    STEP = LINE_WORDS + 1
    DONE = 2 * LINE_WORDS
    UNCLAIMED = 3 * LINE_WORDS

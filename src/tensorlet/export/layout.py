"""The words that a library's native functions, its programs and its header agree on.

A *record* lies in the library's read-only data, and names other data by offsets into that.
"""

from enum import IntEnum

WORD = 8
MAX_RANK = 8
DATA_SYMBOL, CODE_SYMBOL = "tl.data", "tl.code"

FINE, MISMATCH = 0, -1
"""What a program gives if it ends, and if its variant does not take the inputs. Anything else is
the offset of a `Failure`."""


class Tensor(IntEnum):
    """The struct in the header."""

    DATA = 0
    DTYPE = 1
    RANK = 2
    SHAPE = 3
    SIZE = SHAPE + MAX_RANK


class Failure(IntEnum):
    """A record. Its text follows, and ends in a zero."""

    CODE = 0
    TEXT = 1


class Arena(IntEnum):
    """Memory that is taken piece by piece, and given back all at once."""

    FREE = 0
    END = 1
    CHUNK = 2
    """The latest block from `malloc`. Each begins with the address of the one before."""
    CAPACITY = 3
    SIZE = 4


class Context(IntEnum):
    """A `Prepared` for each signature follows, and one for the set-up and the reset."""

    MESSAGE = 0
    USERS = 1
    """How many calls are using it."""
    TARGET = 2
    STATE = 3
    """The variables, and the addresses of what the set-up has made."""
    POOL = 4
    WORKERS = 5
    WORKER_COUNT = 6
    IS_CLOSING = 7
    PROCESS = 8
    """Where the workers were started. A forked child has none."""
    TURN = 9
    """Which of the two arenas for results the next run fills."""
    KEPT = 10
    SCRATCH = KEPT + Arena.SIZE
    RESULTS = SCRATCH + Arena.SIZE
    SIZE = RESULTS + 2 * Arena.SIZE


class Prepared(IntEnum):
    """What a context keeps of the shapes that a signature last ran on."""

    RUN = 0
    """The program for them, or 0."""
    REGISTERS = 1
    ARENA = 2
    SIZE = ARENA + Arena.SIZE


class TargetRecord(IntEnum):
    """A `SignatureRecord` for each signature follows."""

    NAME = 0
    WORKER = 1
    """The offset of the workers' loop in the code, or -1 if nothing is shared among threads."""
    SET_UP = 2
    RESET = 3
    SIZE = 4


class SignatureRecord(IntEnum):
    CHECK = 0
    """A program that words the faults that do not depend on the variant."""
    VARIANT_COUNT = 1
    VARIANTS = 2
    """For each, the program that prepares it and the one that runs it."""
    REFUSAL = 3
    """The `Failure` for shapes that no variant takes."""
    SIZE = 4


class Given(IntEnum):
    """The registers that are set when a program starts."""

    CONTEXT = 0
    DATA = 1
    CODE = 2
    INPUTS = 3
    OUTPUTS = 4
    RESULTS = 5
    PREPARED = 6
    """These two are arenas."""


class Op(IntEnum):
    """An instruction is five int32: the op, `d`, `a`, `b` and `c`.

    An operand is a register or, if negative, one of the constants that precede the program.
    Arithmetic sets d to `a op b` as Python would, and an overflow is a `MISMATCH`.
    """

    END = 0
    ADD = 1
    SUB = 2
    MUL = 3
    FLOORDIV = 4
    MOD = 5
    MIN = 6
    MAX = 7
    BELOW = 8
    AS_FLOAT = 9
    """d = the bits of a as a float32"""
    REQUIRE = 10
    """Gives d unless b <= a <= c."""
    JUMP_UNLESS_BELOW = 11
    """Unless a < c, goes on at the instruction whose number is b itself."""
    LOAD = 12
    LOAD_BYTE = 13
    """d = what lies at the address a, plus b itself"""
    STORE = 14
    STORE_HALF = 15
    """Writes c there."""
    COPY = 16
    """To a, from b, c bytes."""
    TAKE = 17
    """d = b bytes of the arena a"""
    RUN_REGION = 18
    """Runs the state a with the driver b, on the threads if d. A fault gives the offset at
    c[step, code]."""
    RUN_FRAME = 19
    """Runs the frame a with the driver b, in the arena d. A fault gives c."""


INSTRUCTION_FIELDS = 5

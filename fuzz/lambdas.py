"""Damages the bytecode of a Lambda layer, or makes up calls for it, then loads and runs it."""

import base64
import random

from fuzz.mutations import mutate_bytes, mutate_json
from fuzz.running import load_and_run
from tensorlet.models.keras.lambdas import backend, plain
from tensorlet.models.keras.operations import arithmetic, arrays, neural
from tests.support.lambdas import dumped, model_with, recorded

_OF_TENSORFLOW = """concat eye fill gather image.resize linspace nn.max_pool one_hot pad range
    repeat reshape signal.frame split stack tile unstack zeros"""
_FUNCTIONS = [
    *plain.BUILT_INS,
    *(f"np.{name}" for name in plain.NUMPY),
    *(f"math.{name}" for name in plain.MATH),
    *(f"K.{name}" for name in backend.FUNCTIONS),
    *(f"ops.{name}" for name in arithmetic.FUNCTIONS | arrays.FUNCTIONS | neural.FUNCTIONS),
    *(f"tf.{name}" for name in _OF_TENSORFLOW.split()),
]
_LEAVES = """x x x x x x.shape x[0] x[0,0] 0 1 2 -1 3 99999999 2**62 0.5 1e300 None True 'a' 'same'
    (1,2) (2,3,4) () [[1,1]] [x,x] tf.int32 abs np.arange(999)"""
_OPERATORS = ("+", "-", "*", "/", "//", "%", "**", "@", "<<", "&", "<", "==")


def check(seed):
    rng = random.Random(seed)
    if rng.random() < 0.5:
        function = dumped(f"f = lambda x: {_expression(rng, 2)}")
    else:
        function = rng.choice(list(rng.choice(list(recorded().values())).values()))
        if rng.random() < 0.1:
            function = mutate_json(rng, function)
        else:
            damaged = mutate_bytes(rng, base64.b64decode(function[0]))
            function = [base64.b64encode(damaged).decode(), *function[1:]]
    load_and_run(rng, model_with(function, rng.choice(("2.2.4", "2.15.0", "3.5.0", "3.5.0"))))


def _expression(rng, depth):
    if not depth or rng.random() < 0.3:
        # The subscript keeps Python from working the constants out itself.
        return f"[{rng.choice(_LEAVES.split())}][0]"
    parts = [_expression(rng, depth - 1) for _ in range(3)]
    kind = rng.random()
    if kind < 0.7:
        return f"{rng.choice(_FUNCTIONS)}({', '.join(parts[: rng.choice((1, 1, 2, 2, 3))])})"
    if kind < 0.9:
        return f"({parts[0]} {rng.choice(_OPERATORS)} {parts[1]})"
    return f"({parts[0]})[{rng.choice((':', ', ')).join(parts[1:])}]"

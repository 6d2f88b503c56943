"""Generated JAX programs against JAX itself, and damaged StableHLO modules."""

import random
from functools import cache

import numpy as np

from fuzz.mutations import mutate_bytes
from fuzz.running import only_our_errors

_SPECIMENS = 60


def check_program(seed, steps=None, engines=("reference", "compiled")):
    import jax

    from tests.support.jax_modules import assert_like_jax, export, runner
    from tests.support.jax_programs import Program

    program = Program(seed, steps)
    jitted, arguments = jax.jit(program), [program.argument()]
    try:
        expected = [jitted(*arguments)]
    except jax.errors.JaxRuntimeError:
        return  # XLA has faults of its own, and then there is nothing to compare with.
    try:
        exported = export(program, arguments, [program.symbolic])
    except (jax.errors.InconclusiveDimensionOperation, NotImplementedError):
        exported = export(program, arguments)  # JAX cannot write every op for symbolic shapes.
    if any(not isinstance(n, int) for n in exported.in_avals[0].shape):
        arguments += [program.argument(growth) for growth in (1, 2)]
        expected += map(jitted, arguments[1:])
    for engine in engines:
        run = runner(exported, engine=engine)
        for x, y in zip(arguments, expected):
            try:
                assert_like_jax(run(x), y)
            except Exception as error:
                error.add_note(f"{program}, on {x.shape} with the {engine} engine")
                raise


@cache
def _specimen(number):
    """An export, its module in one of the versions that can hold it, and an argument."""
    import jax

    from tests.support.jax_modules import VERSIONS, export, serialize
    from tests.support.jax_programs import STEPS, Program

    program = Program(number, [STEPS[number % len(STEPS)]])
    x = program.argument()
    jax.eval_shape(program, x)
    try:
        exported = export(program, [x], [program.symbolic])
    except (jax.errors.InconclusiveDimensionOperation, NotImplementedError):
        exported = export(program, [x])
    if "stablehlo.composite" in (text := exported.mlir_module()):
        return exported, exported.mlir_module_serialized, x
    try:
        return exported, serialize(text, VERSIONS[number % len(VERSIONS)]), x
    except ValueError:
        return exported, exported.mlir_module_serialized, x


def check(seed):
    """A program takes as long as ten damaged modules."""
    (check_damage if seed % 10 else check_program)(seed)


def check_damage(seed):
    """A damaged module gives one of our errors, or runs."""
    from tests.support.jax_modules import runner

    rng = random.Random(seed)
    exported, module, x = _specimen(rng.randrange(_SPECIMENS))
    damaged = mutate_bytes(rng, module) if rng.random() < 0.3 else _with_other_numbers(rng, module)
    engine = rng.choice(("reference", "reference", "compiled"))
    with only_our_errors(), np.errstate(all="ignore"):
        runner(exported, damaged or b"M", engine=engine, timeout=2, max_memory=1 << 26)(x)


def _with_other_numbers(rng, module):
    """Most bytes are whole varints, such as indices into tables. These changes keep them so."""
    data = bytearray(module)
    for _ in range(rng.choice((1, 1, 2))):
        place = rng.randrange(len(data))
        data[place] = (
            data[place] + rng.choice((-4, -2, 2, 4) if data[place] & 1 else (1, 2, 255))
        ) % 256
    return bytes(data)

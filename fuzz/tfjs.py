"""Damages the JSON or a shard of a TensorFlow.js model, then loads and runs it."""

import random
import tempfile
from pathlib import Path

from fuzz.mutations import mutate_bytes, mutate_json
from fuzz.running import load_and_run
from tests.support import tfjs

_MODELS = (tfjs.convolutions, tfjs.table, tfjs.function_call, tfjs.nested_layers)


def check(seed):
    rng = random.Random(seed)
    description, shards = rng.choice(_MODELS)()
    kind = rng.random()
    if kind < 0.8:
        description = mutate_json(rng, description)
    elif kind < 0.9:
        name = rng.choice(list(shards))
        shards[name] = mutate_bytes(rng, shards[name])
    with tempfile.TemporaryDirectory() as folder:
        path = tfjs.write(Path(folder), description, shards)
        if kind >= 0.9:
            path.write_bytes(mutate_bytes(rng, path.read_bytes()))
        load_and_run(rng, path)

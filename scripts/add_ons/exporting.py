"""Exports functions of an add-on library, and runs them on generated inputs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf


class Signature(NamedTuple):
    make_inputs: Callable
    """From a random generator to a dict of arrays."""
    run: Callable
    """From those to the library's dict of results."""


def as_arrays(tensors):
    return {k: np.asarray(x, object if x.dtype == tf.string else None) for k, x in tensors.items()}


def traced(function, make):
    """A concrete function for inputs like those of `make`, and its Signature."""

    def make_inputs(rng):
        return {f"x{i}": np.asarray(x) for i, x in enumerate(make(rng))}

    def flat(**inputs):
        results = function(*(inputs[f"x{i}"] for i in range(len(inputs))))
        return {f"y{i}": y for i, y in enumerate(tf.nest.flatten(results, expand_composites=True))}

    specs = {
        name: tf.TensorSpec([None] * x.ndim, tf.as_dtype(x.dtype), name)
        for name, x in make_inputs(np.random.default_rng(0)).items()
    }
    concrete = tf.function(flat, autograph=False).get_concrete_function(**specs)

    def run(inputs):
        return as_arrays(concrete(**{k: tf.constant(x, specs[k].dtype) for k, x in inputs.items()}))

    return concrete, Signature(make_inputs, run)


def save(path, cases, resources=()):
    """`cases` has a function and a maker of its inputs for each signature."""
    found = {name: traced(*case) for name, case in cases.items()}
    root = tf.Module()
    root.resources = list(resources)
    tf.saved_model.save(root, str(path), {name: pair[0] for name, pair in found.items()})
    return {name: pair[1] for name, pair in found.items()}

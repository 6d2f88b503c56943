"""Holds graphs with state against the real TensorFlow, one `Session.run` after another."""

import numpy as np
import tensorflow as tf

import tensorlet as tl
from tests.support.ops import assert_close


def _outcome(run, *arguments, **options):
    """The results, or the name of the error's class."""
    try:
        results = run(*arguments, **options)
    except (tf.errors.OpError, tl.errors.Error) as error:
        return type(error).__name__
    return [np.array(x, object if isinstance(x, bytes) else None) for x in results if x is not None]


def _agree(got, want, tolerance):
    if isinstance(got, str) or isinstance(want, str):
        return str(got) == str(want)
    try:
        for ours, theirs in zip(got, want, strict=True):
            assert ours.dtype == theirs.dtype
            assert_close(ours, theirs, tolerance)
    except AssertionError:
        return False
    return True


def assert_same_steps(build, *, producer=None, tolerance=None):
    """`build()` adds nodes to a graph, and gives the steps: each an output, an op or a list.

    Every step has TensorFlow's results, or its class of error. An old `producer` lets TensorFlow
    run retired ops.
    """
    graph = tl.Graph()
    with graph.as_default():
        steps = [list(step) if isinstance(step, list | tuple) else [step] for step in build()]
    definition = tf.compat.v1.GraphDef.FromString(graph.as_graph_def().SerializeToString())
    if producer is not None:
        definition.versions.producer = producer
    config = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = -1
    with tf.Graph().as_default() as their_graph:
        tf.import_graph_def(definition, name="")
    theirs = tf.compat.v1.Session(graph=their_graph, config=config)
    faults = []
    with theirs, tl.Session(graph, engine="reference") as ours:
        for index, step in enumerate(steps):
            outputs = [item.name for item in step if isinstance(item, tl.Output)]
            targets = [item.name for item in step if not isinstance(item, tl.Output)]
            want = _outcome(theirs.run, outputs + targets)
            got = _outcome(ours.run, outputs, targets=targets)
            if not _agree(got, want, tolerance):
                difference = " ".join(f"{got}, not {want}".split())
                faults.append(f"step {index}, {outputs + targets}: {difference}")
    assert not faults, "\n".join(faults)

"""Holds single ops against the real TensorFlow."""

import inspect

import numpy as np
import pytest
import tensorflow as tf

import tensorlet as tl
from tensorlet.core import registry
from tensorlet.core.attrs import to_public
from tensorlet.core.dispatch import python_name
from tests.support.ops import assert_close, bind_arrays, run_op


def to_tensorflow(value):
    if isinstance(value, list):
        return [to_tensorflow(item) for item in value]
    if isinstance(value, tl.DType):
        return tf.as_dtype(value.enum)
    return tf.TensorShape(value.dims) if isinstance(value, tl.TensorShape) else value


def run_in_tensorflow(op_type, *inputs, **attrs):
    """The flat results of one eager op."""
    signature = registry.signature_of(op_type)
    flat, attrs = bind_arrays(op_type, inputs, attrs)
    tensors = [tf.constant(x.value, to_tensorflow(x.dtype)) for x in flat]
    grouped = signature.group_inputs(tensors, attrs)
    given = {arg.name: value for arg, value in zip(signature.inputs, grouped)}
    given |= {name: to_tensorflow(to_public(value)) for name, value in attrs.items()}
    function = getattr(tf.raw_ops, op_type)
    accepted = inspect.signature(function).parameters
    given = {python_name(name, op_type): value for name, value in given.items()}
    keywords = {name: value for name, value in given.items() if name in accepted}
    results = [y for y in tf.nest.flatten(function(**keywords)) if y is not None]
    return [np.array(y.numpy(), object if y.dtype == tf.string else None) for y in results]


def assert_agrees(op_type, *inputs, tolerance=None, **attrs):
    """We give TensorFlow's results, or raise the class of error that it raises."""
    try:
        expected = run_in_tensorflow(op_type, *inputs, **attrs)
    except tf.errors.NotFoundError:
        raise  # It has no kernel for these dtypes, so the case says nothing.
    except tf.errors.OpError as error:
        with pytest.raises(getattr(tl.errors, type(error).__name__)):
            run_op(op_type, *inputs, **attrs)
        return
    results = run_op(op_type, *inputs, **attrs)
    for got, want in zip(
        results if isinstance(results, list) else [results], expected, strict=True
    ):
        assert got.dtype == want.dtype
        assert_close(got, want, tolerance)

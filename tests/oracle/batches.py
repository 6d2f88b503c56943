"""Holds many small cases against the real TensorFlow in one test."""

import itertools

import pytest

import tensorlet as tl
from tests.oracle.compare import assert_agrees


def assert_all_agree(cases):
    """Reports every case that differs, not only the first."""
    faults = []
    for op_type, inputs, attrs in cases:
        try:
            assert_agrees(op_type, *inputs, **attrs)
        except (AssertionError, tl.errors.Error, pytest.fail.Exception) as fault:
            report = f"{op_type}: {fault!s:.200}; given {inputs!r:.150} and {attrs}"
            faults.append(" ".join(report.split()))
    assert not faults, "\n".join(faults)


def each(op_type, *inputs, **choices):
    """A case for every combination of the attrs' choices."""
    return [(op_type, inputs, dict(zip(choices, x))) for x in itertools.product(*choices.values())]

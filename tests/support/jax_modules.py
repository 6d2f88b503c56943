"""Runs functions of JAX as exported modules."""

import jax
import numpy as np
from jaxlib.mlir.dialects import stablehlo

import tensorlet as tl

VERSIONS = ("0.9.0", "0.10.0", "0.12.0", "0.14.0", "0.15.0", "1.0.0", "1.1.0", "1.9.0")
"""Those of StableHLO that changed the bytecode or the attributes of common ops."""


def export(function, arguments, shapes=None, **options):
    """`shapes` has a symbolic shape such as "b, ..." for each argument, or None."""
    specs = jax.export.symbolic_args_specs(list(arguments), shapes) if shapes else arguments
    return jax.export.export(jax.jit(function), **({"platforms": ["cpu"]} | options))(*specs)


def serialize(text, version=None):
    version = version or stablehlo.get_current_version()
    return stablehlo.serialize_portable_artifact_str(text, version)


def call_module(module, arguments, dtypes, **attrs):
    attrs = {"version": 9, "Sout": [None] * len(dtypes), "Tout": dtypes} | attrs
    return list(tl.raw_ops.XlaCallModule(args=list(arguments), module=module, **attrs))


def call_exported(exported, arguments, module=None):
    kept = [arguments[index] for index in exported.module_kept_var_idx]
    return call_module(
        module or exported.mlir_module_serialized,
        kept,
        [tl.as_dtype(y.dtype) for y in exported.out_avals],
        platforms=[name.upper() for name in exported.platforms],
    )


def runner(exported, module=None, timeout=None, **options):
    """A function from arrays to a list of arrays, on one session."""
    graph = tl.Graph()
    with graph.as_default():
        shapes = [[n if isinstance(n, int) else None for n in x.shape] for x in exported.in_avals]
        inputs = [graph.placeholder(x.dtype, shape) for x, shape in zip(exported.in_avals, shapes)]
        outputs = call_exported(exported, inputs, module)
    session = tl.Session(graph, **options)
    return lambda *arrays: session.run(outputs, dict(zip(inputs, arrays)), timeout=timeout)


def assert_like_jax(found, expected, tolerance=2e-5):
    for ours, theirs in zip(found, map(np.asarray, jax.tree.leaves(expected)), strict=True):
        ours = np.asarray(ours)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if not jax.numpy.issubdtype(theirs.dtype, np.inexact):
            np.testing.assert_array_equal(ours, theirs)
            continue
        limit = max(tolerance, 4 * float(jax.numpy.finfo(theirs.dtype).eps))
        ours, theirs = (x.astype(complex if x.dtype.kind == "c" else float) for x in (ours, theirs))
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
        np.testing.assert_allclose(ours, theirs, rtol=limit, atol=limit * scale)

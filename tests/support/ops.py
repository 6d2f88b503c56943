"""Runs single ops for tests, holding their shape rules and gradients to what the kernels do."""

import numpy as np

import tensorlet as tl
from tensorlet.core import registry, shapes
from tensorlet.core.binding import bind
from tensorlet.core.conversion import to_array
from tensorlet.core.spec import Spec


def bind_arrays(op_type, inputs, attrs):
    """The flat inputs of an op as Specs that hold their values, and its whole attrs."""

    def convert(value, dtype):
        array = to_array(value, dtype).copy()
        array.flags.writeable = False
        return Spec(dtype, array.shape, array)

    return bind(registry.signature_of(op_type), inputs, attrs, convert)


def build(op_type, flat, attrs, make_input):
    graph = tl.Graph()
    sources = [make_input(graph, spec) for spec in flat]
    grouped = registry.signature_of(op_type).group_inputs(sources, attrs)
    return graph.add_operation(op_type, grouped, attrs)


INPUT_FORMS = {
    "shapes": lambda graph, x: graph.placeholder(x.dtype, x.shape),
    "ranks": lambda graph, x: graph.placeholder(x.dtype, [None] * x.rank),
    "dtypes": lambda graph, x: graph.placeholder(x.dtype),
    "values": lambda graph, x: graph.constant(x.value, x.dtype),
}


def run_op(op_type, *inputs, **attrs):
    """The op's result (a list if it can have several) on the reference engine.

    Also checks that what the shape rule says, given values, shapes, ranks or nothing, is true.
    """
    flat, attrs = bind_arrays(op_type, inputs, attrs)
    op = build(op_type, flat, attrs, INPUT_FORMS["dtypes"])
    with tl.Session(op.graph, engine="reference") as session:
        feeds = {source: x.value for source, x in zip(op.inputs, flat)}
        results = session.run(op.outputs, feeds, targets=[op])
    for form, make_input in INPUT_FORMS.items():
        for output, result in zip(build(op_type, flat, attrs, make_input).outputs, results):
            assert shapes.are_compatible(output.spec.shape, result.shape), (
                f"given {form}, the rule says {output.spec} but the kernel gives {result.shape}"
            )
    return results[0] if op.signature.has_single_output else results


def assert_close(got, want, tolerance=None):
    """Equal shapes and values: exactly, or for floats within a share of the largest."""
    got = np.asarray(got)
    want = np.asarray(want, object if got.dtype == object else None)
    assert got.shape == want.shape
    if got.dtype.kind in "Obiu":
        np.testing.assert_array_equal(got, want)
        return
    by_name = {"float16": 5e-3, "bfloat16": 3e-2, "float64": 1e-9, "complex128": 1e-9}
    tolerance = by_name.get(got.dtype.name, 2e-5) if tolerance is None else tolerance
    wide = np.complex128 if got.dtype.kind == "c" else np.float64
    got, want = got.astype(wide), want.astype(wide)
    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * scale / 4)


def check_gradient(op_type, *inputs, wrt=(0,), outputs=(0,), step=None, **attrs):
    """Holds the gradient for the flat inputs `wrt` against a central difference.

    Both are projected on random directions. Pass float64 wherever the op takes it.
    """
    rng = np.random.default_rng(0)

    def noise(like):
        parts = rng.normal(size=(2, *like.shape))
        return np.asarray(
            parts[0] + 1j * parts[1] if like.dtype.kind == "c" else parts[0], like.dtype
        )

    flat, attrs = bind_arrays(op_type, inputs, attrs)
    varied = [flat[index] for index in wrt]
    for form in ("shapes", "ranks"):

        def make_input(graph, x, form=form):
            return INPUT_FORMS[form if any(x is v for v in varied) else "values"](graph, x)

        op = build(op_type, flat, attrs, make_input)
        xs, ys = [op.inputs[index] for index in wrt], [op.outputs[index] for index in outputs]
        feeds = {x: spec.value for x, spec in zip(xs, varied)}
        with tl.Session(op.graph, engine="reference") as session:
            results = session.run(ys, feeds)
            weights = [noise(result) for result in results]
            seeds = [op.graph.constant(weight) for weight in weights]
            dense = [op.graph.convert(g) for g in tl.gradients(ys, xs, seeds)]
            is_single = any(
                a.dtype.name in ("float32", "complex64") for a in (*results, *feeds.values())
            )
            h, tolerance = (step or 2e-3, 2e-2) if is_single else (step or 1e-6, 1e-5)
            for x, gradient in zip(xs, session.run(dense, feeds)):
                assert gradient.shape == feeds[x].shape
                direction = noise(feeds[x])
                up, down = (session.run(ys, feeds | {x: feeds[x] + d * direction}) for d in (h, -h))
                slope = sum(
                    np.vdot(w, (a - b) / (2 * h)).real for w, a, b in zip(weights, up, down)
                )
                claimed = np.vdot(gradient, direction).real
                np.testing.assert_allclose(claimed, slope, rtol=tolerance, atol=tolerance)

import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.graph.body import Body
from tensorlet.graph.dump import dump
from tensorlet.passes.inline import inline
from tensorlet.passes.pipeline import run_pass, tracing
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import body_of, normal, plan_of


def twice(x):
    return raw.Tanh(x) + raw.Tanh(x)


@pytest.mark.parametrize(("stop_after", "count"), [(None, 1), (1, 2)])
def test_a_trace_shows_each_pass_until_it_is_stopped(stop_after, count):
    with tracing(stop_after) as trace:
        plan_of(twice, normal(8))
    assert ("simplification" in dict(trace.results)) == (stop_after is None)
    assert dump(trace.results[-1][1]).count("Tanh(%0)") == count


def test_the_pass_that_drops_an_effect_from_the_order_is_named():
    body = body_of(lambda x: x + tl.random.normal([8]), normal(8))
    linear = inline(body, Runtime().context)
    with tracing(), pytest.raises(tl.errors.InternalError, match=r"(?s)after careless.*effect"):
        run_pass("careless", lambda given: Body(given.graph, given.inputs, given.outputs), linear)

"""Loops and branches. The passes make these only of bodies whose every node lowers."""

from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import lax

from tensorlet.backends.xla.primitives import primitive
from tensorlet.backends.xla.tracing import Trace, trace_body
from tensorlet.core.resources import unbox
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation

MOST_ITERATIONS = 1 << 17
"""Nothing interrupts XLA, so a loop that may never end goes to the host after this many."""


@primitive("_Scan")
def _scan(trace: Trace, op: Operation, *inputs: Any) -> Any:
    body, carried = unbox(op.attrs["body"], Body), op.attrs["carried"]
    first_fixed = carried + op.attrs["stacked"]

    def iteration(before: Any, rows: Any) -> Any:
        state, earlier_fault = before
        results, fault = trace_body(body, [*state, *rows, *inputs[first_fixed:-1]])
        return (results[:carried], earlier_fault | fault), results[carried:]

    start = (list(inputs[:carried]), jnp.bool_(False))
    (state, fault), rows = lax.scan(
        iteration, start, inputs[carried:first_fixed], op.inputs[-1].spec.item()
    )
    trace.fault_if(fault)
    return [*state, *rows]


@primitive("_Loop")
def _loop(trace: Trace, op: Operation, *inputs: Any) -> Any:
    cond, body = (unbox(op.attrs[name], Body) for name in ("cond", "body"))
    start, fixed = list(inputs[: len(op.outputs)]), inputs[len(op.outputs) :]

    def tested(state: list[Any], iterations: Any, earlier_fault: Any) -> Any:
        (goes_on,), fault = trace_body(cond, [*state, *fixed])
        fault |= earlier_fault | (iterations > MOST_ITERATIONS)
        return goes_on & ~fault, state, iterations, fault

    def iteration(before: Any) -> Any:
        _, state, iterations, _ = before
        state, fault = trace_body(body, [*state, *fixed])
        return tested(state, iterations + 1, fault)

    first = tested(start, jnp.int32(0), False if trace.fault is None else trace.fault)
    _, state, _, fault = lax.while_loop(lambda before: before[0], iteration, first)
    trace.fault_if(fault)
    return state


@primitive("_Branch")
def _branch(trace: Trace, op: Operation, selector: Any, *inputs: Any) -> Any:
    bodies = unbox(op.attrs["bodies"], tuple)
    # The last branch is the default. JAX clamps an index that is too large to it.
    index = jnp.where(selector < 0, len(bodies) - 1, selector)
    results, fault = lax.switch(index, [partial(trace_body, body) for body in bodies], inputs)
    trace.fault_if(fault)
    return results

"""`cond` and `while_loop`: nodes in a graph or a trace, and plain Python otherwise."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensorlet.core import dispatch, nest
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidTypeError, InvalidValueError
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Spec
from tensorlet.graph.body import Body
from tensorlet.graph.body_shapes import spec_key
from tensorlet.graph.function import Function
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation, Output
from tensorlet.graph.tracing import BodyGraph, capture_key, fresh_name


def cond(
    pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any], *, name: str | None = None
) -> Any:
    """`true_fn()` if `pred` holds, else `false_fn()`. Only the chosen one runs.

    Both return the same structure, with the same dtypes. They may use any outer tensor.
    """
    _require_callables(true_fn=true_fn, false_fn=false_fn)
    graph = dispatch.builder_for([pred])
    if not isinstance(graph, Graph):
        return true_fn() if _scalar(graph.convert(pred), "pred") else false_fn()
    with graph.transaction(), graph.as_default():
        pred, blocks, results = graph.convert(pred), [Block(graph), Block(graph)], []
        for block, branch in zip(blocks, (true_fn, false_fn)):
            with block.recording():
                results.append(nest.map_leaves(_without_operation, branch()))
        return add_if(graph, pred, blocks, results, name)


def while_loop(
    cond: Callable[..., Any], body: Callable[..., Any], loop_vars: Any, *, name: str | None = None
) -> Any:
    """Repeats `loop_vars = body(*loop_vars)` while `cond(*loop_vars)` holds, and returns them.

    `loop_vars` may be nested. They keep their dtypes, but their shapes may change.
    """
    _require_callables(cond=cond, body=body)
    loop = _Loop(cond, body, loop_vars)
    values = nest.flatten(loop_vars)
    if not values:
        raise InvalidValueError("while_loop needs at least one loop variable")
    builder = dispatch.builder_for(values)
    if not isinstance(builder, Graph):
        values = [builder.convert(value) for value in values]
        while not isinstance(proceeds := loop.test(values), Output):
            if not proceeds:
                return nest.pack_as(loop_vars, values)
            values = loop.step(values)
        # The condition uses a graph's tensor, so the rest of the loop belongs in that graph.
        builder = proceeds.graph
    with builder.transaction(), builder.as_default():
        initial = [builder.convert(value) for value in values]
        return nest.pack_as(loop_vars, _add_while(builder, loop, initial, name))


class Block(BodyGraph):
    """A branch or a loop body. While it is open, it takes the nodes meant for outer graphs."""

    def stands_in_for(self, graph: Graph) -> bool:
        outer = self.outer
        return outer is graph or (outer is not None and outer.stands_in_for(graph))

    def with_captures(
        self, name: str, outputs: Sequence[Output], shared: Sequence[Any]
    ) -> Function:
        """Its function, which takes all of `shared` in place of just its own captures."""
        inputs = [*self.arguments, *map(self.capture, shared)]
        return Function(fresh_name(name), Body(self, inputs, outputs, self.effects))


def _all_captures(blocks: Sequence[Block]) -> list[Any]:
    outers = (capture.outer for block in blocks for capture in block.captures)
    return list({capture_key(outer): outer for outer in outers}.values())


def add_if(
    graph: Graph,
    pred: Output,
    blocks: Sequence[Block],
    results: Sequence[Any],
    name: str | None = None,
) -> Any:
    """Adds the node for two branches that have been recorded, and gives its results."""
    pred = _scalar(pred, "pred")
    if _outline(results[0]) != _outline(results[1]):
        raise InvalidValueError(
            f"the branches of cond must return the same structure, not {results[0]!r} and "
            f"{results[1]!r}"
        )
    pairs = [pair for pair in zip(*map(nest.flatten, results)) if pair[0] is not None]
    outputs = [_branch_outputs(blocks, pair) for pair in pairs]
    shared = _all_captures(blocks)
    then_branch, else_branch = (
        block.with_captures(stem, [pair[side] for pair in outputs], shared)
        for side, (block, stem) in enumerate(zip(blocks, ("cond_true", "cond_false")))
    )
    attrs = {
        "Tout": [x.dtype for x, _ in outputs],
        "then_branch": then_branch,
        "else_branch": else_branch,
        "output_shapes": [x.spec.relax(y.spec).shape for x, y in outputs],
    }
    op_type = _op_type("If", then_branch, else_branch)
    op = dispatch.apply(op_type, [pred, shared], attrs, name or "cond")
    if not outputs:
        return op
    remaining = iter(op.outputs)
    return nest.map_leaves(lambda leaf: None if leaf is None else next(remaining), results[0])


def _without_operation(leaf: Any) -> Any:
    """A branch may end in an op that has no result, such as Assert; it runs anyway."""
    return None if isinstance(leaf, Operation) else leaf


def _branch_outputs(blocks: Sequence[Block], pair: Sequence[Any]) -> tuple[Output, Output]:
    typed = dispatch.first_symbol(pair)
    converted = []
    for block, value in zip(blocks, pair):
        with block.recording():
            converted.append(block.convert(value, None if typed is None else typed.dtype))
    x, y = converted
    if x.dtype is not y.dtype:
        raise InvalidTypeError(
            f"the branches of cond must return the same dtypes, not {x.dtype} and {y.dtype}"
        )
    return x, y


class _Loop:
    """The user's two functions, as functions of a flat list of tensors."""

    def __init__(self, cond: Callable[..., Any], body: Callable[..., Any], loop_vars: Any) -> None:
        self._cond = cond
        self._body = body
        self._variables = loop_vars if isinstance(loop_vars, list | tuple) else [loop_vars]

    def test(self, values: Sequence[Any]) -> Any:
        result = self._cond(*nest.pack_as(self._variables, values))
        return _scalar(dispatch.convert(result), "the result of cond")

    def step(self, values: Sequence[Any]) -> list[Any]:
        result = self._body(*nest.pack_as(self._variables, values))
        wanted = _outline(self._variables)
        if _outline(result) != wanted and _outline([result]) != wanted:
            raise InvalidValueError(
                f"the body of while_loop must return the structure of its {len(values)} loop "
                f"variables, not {result!r}"
            )
        updated = [
            dispatch.convert(new, old.dtype) for new, old in zip(nest.flatten(result), values)
        ]
        for position, (new, old) in enumerate(zip(updated, values)):
            if new.dtype is not old.dtype:
                raise InvalidTypeError(
                    f"loop variable {position} is {old.dtype}, but the body makes it {new.dtype}"
                )
        return updated


def _add_while(graph: Graph, loop: _Loop, initial: list[Output], name: str | None) -> list[Any]:
    specs = [x.spec.relax(x.spec) for x in initial]
    while True:
        body_block, arguments = _loop_block(graph, specs)
        with body_block.recording():
            updated = loop.step(arguments)
        # If a shape changes, what the body assumed of it was wrong: trace it again, knowing less.
        assumed, specs = specs, [spec.relax(y.spec) for spec, y in zip(specs, updated)]
        if list(map(spec_key, assumed)) == list(map(spec_key, specs)):
            break
    cond_block, arguments = _loop_block(graph, specs)
    with cond_block.recording():
        proceeds = loop.test(arguments)
    shapes = [spec.shape for spec in specs]
    return add_while(initial, shapes, (cond_block, proceeds), (body_block, updated), name)


def add_while(
    initial: Sequence[Output],
    shapes: Sequence[Shape],
    condition: tuple[Block, Output],
    step: tuple[Block, Sequence[Output]],
    name: str | None = None,
) -> list[Any]:
    """Adds the node for a condition and a body that have been recorded, and gives its results."""
    (cond_block, proceeds), (body_block, updated) = condition, step
    shared = _all_captures([body_block, cond_block])
    passed_on = [body_block.capture(outer) for outer in shared]
    body = body_block.with_captures("while_body", [*updated, *passed_on], shared)
    test = cond_block.with_captures("while_cond", [proceeds], shared)
    shapes = [*shapes, *(x.spec.shape for x in passed_on)]
    attrs = {"cond": test, "body": body, "output_shapes": shapes}
    op = dispatch.apply(
        _op_type("While", test, body), [[*initial, *shared]], attrs, name or "while"
    )
    return list(op.outputs[: len(initial)])


def add_case(
    index: Output, blocks: Sequence[Block], results: Sequence[Sequence[Output]]
) -> Sequence[Output]:
    """Adds the node for any number of branches that have been recorded, and gives its results."""
    shared = _all_captures(blocks)
    branches = [block.with_captures("case", ys, shared) for block, ys in zip(blocks, results)]
    attrs = {"branches": branches, "Tout": branches[0].output_dtypes}
    return dispatch.apply(_op_type("Case", *branches), [index, shared], attrs, "case").outputs


def _loop_block(graph: Graph, specs: Sequence[Spec]) -> tuple[Block, list[Output]]:
    block = Block(graph)
    return block, [block.add_argument(spec, "variable") for spec in specs]


def _op_type(stateful_type: str, *functions: Function) -> str:
    is_stateful = any(function.signature.is_stateful for function in functions)
    return stateful_type if is_stateful else f"Stateless{stateful_type}"


def _scalar(condition: Any, what: str) -> Any:
    """If and While take any tensor with elements for true, which is never what is meant."""
    spec = condition.spec
    if spec.size not in (1, None):
        raise InvalidValueError(f"{what} must be a single value, but is {spec}")
    return condition if spec.rank == 0 else raw.Reshape(condition, ())


def _outline(structure: Any) -> Any:
    """The nesting, and which leaves are None. Lists and tuples count as the same."""
    if isinstance(structure, Mapping):
        return {key: _outline(item) for key, item in structure.items()}
    if isinstance(structure, list | tuple):
        return [_outline(item) for item in structure]
    return structure is None


def _require_callables(**functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise InvalidTypeError(f"{name} must be a function, not {type(function).__name__}")

"""Nests whose leaves may be made of several tensors, and control flow that carries them.

Such a leaf has `components` and `with_components`: a ragged or sparse tensor, a TensorArray, a
dataset or an iterator.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from tensorlet.core import nest
from tensorlet.core.errors import InvalidValueError
from tensorlet.graph import control_flow
from tensorlet.graph.operation import Operation
from tensorlet.models.objects.sparse import Composite
from tensorlet.models.objects.tensors import as_tensorflow


def flatten(structure: Any) -> list[Any]:
    leaves = nest.flatten(structure)
    return [
        x for leaf in leaves for x in (leaf.components if isinstance(leaf, Composite) else [leaf])
    ]


def pack_as(structure: Any, leaves: Iterable[Any]) -> Any:
    remaining = iter(leaves)

    def rebuild(leaf: Any) -> Any:
        if isinstance(leaf, Composite):
            return leaf.with_components([next(remaining) for _ in leaf.components])
        return next(remaining)

    return as_tensorflow(nest.map_leaves(rebuild, structure))


def outline(structure: Any) -> Hashable:
    """Equal for nests that one list of tensors can stand for. Lists and tuples count as one."""
    if isinstance(structure, dict):
        return dict, *[(key, outline(structure[key])) for key in sorted(structure, key=repr)]
    if isinstance(structure, list | tuple):
        return tuple(map(outline, structure))
    if isinstance(structure, Composite):
        return len(structure.components)
    return structure is None or isinstance(structure, Operation)


def cond(
    pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any], name: Any = None
) -> Any:
    results = []

    def flat(branch: Callable[[], Any]) -> Callable[[], list[Any]]:
        def run() -> list[Any]:
            results.append(branch())
            if outline(results[0]) != outline(results[-1]):
                raise InvalidValueError(f"the branches must return the same structure: {results}")
            return flatten(results[-1])

        return run

    outputs = control_flow.cond(pred, flat(true_fn), flat(false_fn), name=name)
    return outputs if isinstance(outputs, Operation) else pack_as(results[0], outputs)


def while_loop(
    test: Callable[..., Any], body: Callable[..., Any], loop_vars: Any, name: Any = None
) -> Any:
    """`loop_vars` is a list or a tuple. The body may leave out the list around a single one."""
    latest = loop_vars

    def step(*leaves: Any) -> list[Any]:
        nonlocal latest
        result = body(*pack_as(loop_vars, leaves))
        if outline([result]) == outline(loop_vars):
            result = [result]
        if outline(result) != outline(loop_vars):
            raise InvalidValueError(
                f"the loop's body must return the like of {loop_vars}: {result}"
            )
        # A TensorArray has learnt the shape of its elements.
        latest = nest.pack_as(loop_vars, nest.flatten(result))
        return flatten(result)

    def proceeds(*leaves: Any) -> Any:
        return test(*pack_as(loop_vars, leaves))

    leaves = control_flow.while_loop(proceeds, step, flatten(loop_vars), name=name)
    return pack_as(latest, leaves)

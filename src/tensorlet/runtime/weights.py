"""Precomputed weights: made once per version of the variables behind them, for all plans."""

import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from tensorlet.core.collector import bulk_work
from tensorlet.core.context import KernelContext
from tensorlet.core.errors import Error
from tensorlet.core.kernel import Kernel
from tensorlet.core.lengths import StaysClosedError
from tensorlet.core.limits import allow_memory, check_deadline, count_results
from tensorlet.core.resources import Cell, Lock
from tensorlet.core.spec import SMALL, Array
from tensorlet.executable import schema
from tensorlet.executable.layouts import LARGE_BYTES, seldom_read
from tensorlet.executable.schema import Node
from tensorlet.formats.files import detached, mapped_file_of, release_pages
from tensorlet.runtime.slabs import Slabs
from tensorlet.runtime.steps import make_kernel

Source = tuple["Recipe", int]
"""One result of a recipe."""

Compute = Callable[[Sequence[Array]], list[Array]]
_MOST_GROWTH = 16
"""Stored weights may become this much larger as they are widened, transformed and packed."""


class Recipe:
    """A linked recipe. Only those that a plan reads keep their results."""

    __slots__ = ("__weakref__", "cells", "compute", "inputs", "results", "stays_mapped", "versions")

    def __init__(
        self,
        compute: Compute,
        inputs: Sequence[Source],
        cells: Iterable[Cell] = (),
    ) -> None:
        self.compute = compute
        self.inputs = inputs
        inherited = (cell for recipe, _ in inputs for cell in recipe.cells)
        self.cells: tuple[Cell, ...] = tuple({*cells, *inherited})
        self.results: list[Array] | None = None
        self.versions: list[int] = []
        self.stays_mapped = False

    def current_versions(self) -> list[int]:
        return [cell.version for cell in self.cells]

    def is_fresh(self) -> bool:
        return self.results is not None and self.versions == self.current_versions()


class Weights:
    """The recipes of one runtime. Equal ones are one object, which lives while a plan uses it."""

    def __init__(self, context: KernelContext) -> None:
        self._context = context
        self._recipes: weakref.WeakValueDictionary[Hashable, Recipe] = weakref.WeakValueDictionary()
        self.lock = Lock()

    def recipe(self, work: Any, inputs: Sequence[Source]) -> Recipe:
        """For the `work` of an executable's recipe."""
        if isinstance(work, np.ndarray):
            return self._intern(_attr_key(work), lambda _: [work], ())
        if isinstance(work, Cell):
            return self._intern(work, lambda _: [work.read_in_place()], (), [work])
        if not isinstance(work, Node):
            recipe = self._intern((work, _identities(inputs)), self.function_of(work), inputs)
            recipe.stays_mapped = work is seldom_read
            return recipe
        attrs = tuple(_attr_key(work.attrs[name]) for name in work.signature.attrs)
        key = (work.type, attrs, _identities(inputs))
        return self._intern(key, self.function_of(work), inputs)

    def function_of(self, work: Node | schema.Transform) -> Compute:
        if isinstance(work, Node):
            return _node_function(work, self._context)
        return lambda arrays: [work(*arrays)]

    def _intern(
        self, key: Hashable, compute: Any, inputs: Sequence[Source], cells: Iterable[Cell] = ()
    ) -> Recipe:
        with self.lock:
            found = self._recipes.get(key)
            if found is None:
                found = self._recipes[key] = Recipe(compute, inputs, cells)
            return found

    def values(self, sources: Sequence[Source]) -> list[Array]:
        """The current arrays, computing those that are stale."""
        with self.lock, np.errstate(all="ignore"):
            stale = [recipe for recipe in dict(sources) if not recipe.is_fresh()]
            if stale:
                with bulk_work():
                    _refresh(stale)
            return [recipe.results[index] for recipe, index in sources]  # type: ignore[index]


class Linker:
    """Finds a runtime's recipes for those of one executable, while that is made and after."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self._linked: list[Any] = []
        self.sized: dict[int, tuple[schema.Sized | Compute, Sequence[schema.Source]]] = {}
        """The recipes that depend on open lengths, which no other plan shares."""

    def __getitem__(self, source: schema.Source) -> Source:
        return self._linked[source[0]], source[1]

    def extend(self, recipes: Sequence[schema.Recipe]) -> None:
        """Takes all of the executable's recipes so far."""
        for work, inputs in recipes[len(self._linked) :]:
            recipe = None
            if isinstance(work, schema.Sized):
                self.sized[len(self._linked)] = work, ()
            elif self.sized and any(number in self.sized for number, _ in inputs):
                self.sized[len(self._linked)] = self.weights.function_of(work), inputs  # type: ignore[arg-type]
            else:
                recipe = self.weights.recipe(work, [self[x] for x in inputs])
            self._linked.append(recipe)

    def evaluate(self, recipes: Sequence[schema.Recipe], source: schema.Source) -> Array:
        self.extend(recipes)
        if source[0] in self.sized:
            raise StaysClosedError
        return self.weights.values([self[source]])[0]


def _refresh(roots: Sequence[Recipe]) -> None:
    """Computes the roots, holding each intermediate result only until its last use."""
    order, fresh = _stale_ancestors(roots)
    uses = Counter(source for recipe in order for source, _ in recipe.inputs)
    versions = {recipe: recipe.current_versions() for recipe in roots}
    slabs = Slabs()
    for recipe in order:
        check_deadline()
        inputs = [fresh[source][index] for source, index in recipe.inputs]
        results = fresh[recipe] = recipe.compute(inputs)
        if inputs:
            count_results(results, inputs)
        else:
            allow_memory(_MOST_GROWTH * sum(x.nbytes for x in results if 0 not in x.strides))
        if recipe in versions:
            # What is computed anew may change again, and would leave holes in a slab.
            if recipe.results is None and not recipe.stays_mapped:
                results = [_in_slab(slabs, y, inputs) for y in results]
            recipe.results = fresh[recipe] = (
                results if recipe.stays_mapped else list(map(_kept, results))
            )
            recipe.versions = versions[recipe]
        for source, _ in recipe.inputs:
            uses[source] -= 1
            if not uses[source]:
                for array in fresh.pop(source):
                    release_pages(array)


def _stale_ancestors(roots: Sequence[Recipe]) -> tuple[list[Recipe], dict[Recipe, list[Array]]]:
    """What must be computed, depth first, and the results that are at hand."""
    order: list[Recipe] = []
    fresh: dict[Recipe, list[Array]] = {}
    seen: set[Recipe] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        recipe, is_ready = stack.pop()
        if is_ready:
            order.append(recipe)
        elif recipe not in seen:
            seen.add(recipe)
            if recipe.results is not None and recipe.is_fresh():
                fresh[recipe] = recipe.results
            else:
                stack.append((recipe, True))
                stack += [(source, False) for source, _ in recipe.inputs]
    return order, fresh


def _in_slab(slabs: Slabs, result: Array, inputs: Sequence[Array]) -> Array:
    """Moves what lies in a file, and new memory, but no view of what a graph or variable holds."""
    is_new = bool(inputs) and not any(np.may_share_memory(result, array) for array in inputs)
    if mapped_file_of(result) is None and not (is_new and result.nbytes < LARGE_BYTES):
        return result
    copy = slabs.copy(result)
    if copy is None:
        return result
    release_pages(result)
    return copy


def _kept(array: Array) -> Array:
    array = detached(array)
    array.flags.writeable = False
    return array


def _identities(inputs: Sequence[Source]) -> Hashable:
    # A recipe holds its inputs, so their ids stay valid for as long as its key is in use.
    return tuple((id(recipe), index) for recipe, index in inputs)


def _attr_key(value: Any) -> Hashable:
    if not isinstance(value, np.ndarray):
        return tuple(map(_attr_key, value)) if isinstance(value, tuple) else value
    if value.dtype.hasobject:
        return (value.shape, id(value.flat[0])) if value.size == 1 else id(value)
    if value.size <= SMALL:
        return value.dtype, value.shape, value.tobytes()
    # Each loaded executable has its own view of a model's file.
    return value.dtype, value.shape, value.strides, value.__array_interface__["data"][0]


def _node_function(node: Node, context: KernelContext) -> Callable[..., list[Array]]:
    kernel: Kernel | None = None

    def compute(inputs: Sequence[Array]) -> list[Array]:
        nonlocal kernel
        kernel = kernel or make_kernel(node)
        try:
            return kernel(context, inputs)
        except Error as error:
            raise error.at_node(node.type, node.name) from error.__cause__

    return compute

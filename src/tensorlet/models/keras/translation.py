"""What all layers share while a model is turned into a graph."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tensorlet.core import dtypes, nest
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import Error, InvalidArgumentError
from tensorlet.core.spec import Array
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Output
from tensorlet.models.keras.masks import Masks
from tensorlet.models.keras.writer import Writer

_SIGNS_OF_BAD_CONFIG = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


class _ScopedGraph(Graph):
    """Nodes are named after the layer that adds them."""

    prefix = ""

    def unique_name(self, name: str) -> str:
        return super().unique_name(self.prefix + name)


class Translation:
    def __init__(self, writer: Writer, custom_layers: Mapping[str, Callable[..., Any]]) -> None:
        self.writer = writer
        self.custom_layers = custom_layers
        self.custom_classes: Collection[str] = ()
        """The names that the caller has classes of its own for."""
        self.leaves_code_to_keras = False
        """Whether the caller wants a real Lambda layer wherever this Python can make one."""
        self.graph = _ScopedGraph()
        self.initial_values: dict[str, Array] = {}
        self.trainable: set[str] = set()
        self.is_training: bool | None = None
        """None until a call fixes it."""
        self.quantization_configs: list[Any] = []
        """Those of the layers that say how they are quantised."""
        self.repeated_calls = 0
        self.setup: list[str] = []
        """The nodes that fill tables."""
        self.masks = Masks()

    @contextmanager
    def naming(self, path: str) -> Iterator[None]:
        outer, self.graph.prefix = self.graph.prefix, path and f"{node_name(path)}/"
        try:
            yield
        finally:
            self.graph.prefix = outer

    @contextmanager
    def mode(self, training: Any) -> Iterator[None]:
        """A call may fix `training` for its layer and all within it.

        Keras 3 does not put the old value back, so there it also holds for the layers that follow.
        """
        outer = self.is_training
        if training is not None:
            self.is_training = training is True
        yield
        if self.writer.generation < 3:
            self.is_training = outer

    def add_variable(self, name: str, value: Array, *, is_trainable: bool = False) -> Output:
        """Returns its handle."""
        name = node_name(name)
        shared_name = f"{self.graph.prefix}{name}/{len(self.initial_values)}"
        dtype = dtypes.of_numpy(value.dtype)
        handle = raw.VarHandleOp(shared_name=shared_name, dtype=dtype, shape=value.shape, name=name)
        self.initial_values[handle.op.name] = value
        if is_trainable:
            self.trainable.add(handle.op.name)
        return handle

    def add_table(self, keys: Array, values: Array) -> Output:
        """Returns its handle."""
        kinds = {"key_dtype": keys.dtype, "value_dtype": values.dtype}
        table = raw.HashTableV2(shared_name=self.graph.unique_name("table"), name="table", **kinds)
        self.setup.append(raw.LookupTableImportV2(table, keys, values).name)
        return table

    def with_mask(self, x: Output, mask: Output | None) -> Output:
        """A new tensor with the value of `x`, which carries this mask, or none."""
        copy = raw.Identity(x)
        self.masks.set(copy, mask)
        return copy


def node_name(name: str) -> str:
    return re.sub(r"[:^]", "_", name) or "_"


def tensors_in(structure: Any) -> list[Output]:
    return [leaf for leaf in nest.flatten(structure) if isinstance(leaf, Output)]


@contextmanager
def reporting(place: str) -> Iterator[None]:
    """Names the place in an error. A config is free-form, so any value may be of the wrong kind."""
    try:
        yield
    except Error as error:
        raise error.within(place) from error.__cause__
    except _SIGNS_OF_BAD_CONFIG as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InvalidArgumentError(f"{place}: its config or input is not valid: {cause}") from error

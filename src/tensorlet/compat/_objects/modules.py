"""`tf.Module`."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

from tensorlet.compat import _default_graph
from tensorlet.compat._autograph.conversion import converted
from tensorlet.compat._objects import restoring
from tensorlet.compat._objects.tracking import Trackable
from tensorlet.compat._variables import Variable
from tensorlet.core import nest
from tensorlet.core.errors import InvalidValueError


class AutoTrackable(Trackable):
    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        restoring.resume()


class Module(AutoTrackable):
    """A named holder of variables, functions and other modules."""

    def __init__(self, name: str | None = None) -> None:
        if name is None:
            name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<!^)(?=[A-Z][a-z])", "_", type(self).__name__)
            name = name.lower()
        elif not name.isidentifier():
            raise InvalidValueError(f"a module's name must be a Python identifier, not {name!r}")
        self._name = name
        with _default_graph.name_scope(name) as scope:
            self._scope_name = scope

    @property
    def name(self) -> str:
        return self._name

    @property
    def name_scope(self) -> Any:
        return _default_graph.name_scope(self._scope_name)

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def scoped(self: Module, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return converted(method)(self, *args, **kwargs)

        return scoped

    @property
    def variables(self) -> tuple[Any, ...]:
        return tuple(x for x in self._leaves({id(self)}) if isinstance(x, Variable))

    @property
    def trainable_variables(self) -> tuple[Any, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    @property
    def non_trainable_variables(self) -> tuple[Any, ...]:
        return tuple(variable for variable in self.variables if not variable.trainable)

    @property
    def submodules(self) -> tuple["Module", ...]:
        return tuple(x for x in self._leaves({id(self)}) if isinstance(x, Module))

    def _leaves(self, seen: set[int]) -> Iterator[Any]:
        """Its own by the names of their attributes, and then those of each module among them."""
        own = {id(leaf): leaf for leaf in nest.flatten(vars(self)) if id(leaf) not in seen}
        seen.update(own)
        yield from own.values()
        for leaf in own.values():
            if isinstance(leaf, Module):
                yield from leaf._leaves(seen)

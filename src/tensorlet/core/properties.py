"""A `cached_property` that takes no lock, as Python's own is from 3.12 on.

Before that, one lock served every instance of a class. Threads would wait for each other's models,
and a forked child for ever.
"""

import functools
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):
        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self.attrname] = self.func(instance)
            return value

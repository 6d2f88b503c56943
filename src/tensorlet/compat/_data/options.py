"""`tf.data.Options`. They tune TensorFlow's threads and rewrites, so here they are only kept."""

import copy
import enum
from types import SimpleNamespace
from typing import Any

_GROUPS = ("autotune", "experimental_distribute", "experimental_optimization", "threading")


class AutoShardPolicy(enum.IntEnum):
    OFF, AUTO, FILE, DATA, HINT = range(-1, 4)


class ExternalStatePolicy(enum.Enum):
    WARN, IGNORE, FAIL = range(3)


class _Group(SimpleNamespace):
    """What has not been set is None."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return None


class Options(_Group):
    def __init__(self) -> None:
        super().__init__(**{name: _Group() for name in _GROUPS})

    def merge(self, options: "Options") -> "Options":
        """A copy of these, with what `options` sets."""
        merged = copy.deepcopy(self)
        for name, value in vars(options).items():
            if name in _GROUPS:
                vars(getattr(merged, name)).update(vars(value))
            else:
                setattr(merged, name, value)
        return merged

"""The names that TensorFlow keeps in `tf.lite.experimental`."""

import enum
from typing import Any, NoReturn

from tensorlet.core.errors import UnimplementedError
from tensorlet.lite.errors import also

__all__ = ["OpResolverType", "load_delegate"]


class OpResolverType(enum.Enum):
    """Which kernels run. BUILTIN_REF means the NumPy kernels; the rest mean the usual ones."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


def load_delegate(library: Any, options: Any = None) -> NoReturn:
    """Always fails, with the ValueError that programs catch in order to fall back on the CPU."""
    refusal = UnimplementedError(
        f"the delegate {library!r} cannot be used: delegates are plug-ins of LiteRT. "
        "Leave it out, and the model runs on tensorlet's own kernels."
    )
    raise also(ValueError, refusal)

"""Whether this process can run compiled code, and for which target."""

import warnings
from functools import cache
from importlib.util import find_spec

from tensorlet.executable.target import Target, current_target
from tensorlet.runtime.native.code import Code


def find_target() -> Target | None:
    """The CPU to compile for; None, after one warning, if compiling is not possible here."""
    try:
        Code(b"\0")
        if find_spec("llvmlite") is None:
            raise ImportError("it is not installed")
        target = current_target()
    except PermissionError as error:
        _warn_once(f"the system denies it executable memory ({error})")
        return None
    except (ImportError, OSError) as error:
        _warn_once(f"llvmlite cannot be loaded ({error})")
        return None
    if target is None:
        _warn_once("there are no compiled kernels for this CPU")
    return target


@cache
def _warn_once(cause: str) -> None:
    warnings.warn(f"tensorlet runs on its slower NumPy kernels: {cause}", stacklevel=2)

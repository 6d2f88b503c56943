"""The optional parts of the package."""

from importlib.util import find_spec

from tensorlet.core.errors import FailedPreconditionError


def require_extra(extra: str, *modules: str) -> None:
    """Fails with the command that installs `extra`, unless all these modules can be imported."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise FailedPreconditionError(
            f"this needs {', '.join(missing)}. Install with: pip install 'tensorlet[{extra}]'"
        )

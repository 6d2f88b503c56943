"""Which device a run belongs on, by the device strings of its nodes."""

from collections.abc import Iterable
from functools import lru_cache

from tensorlet.core.errors import InvalidValueError, UnimplementedError, listing
from tensorlet.runtime import devices


@lru_cache(maxsize=256)
def present_device(requested: str) -> str | None:
    """The full name; None for one that is not here, as in a graph from another machine."""
    if not any(kind in requested.upper() for kind in ("CPU", "GPU")):
        return None
    try:
        return devices.resolve(requested)
    except InvalidValueError:
        return None


def placed_device(requested: Iterable[str]) -> str | None:
    """The device other than the CPU that is among these."""
    found = set(map(present_device, requested))
    names = sorted(name for name in found if name and name != devices.CPU)
    if len(names) > 1:
        raise UnimplementedError(f"a run uses one device beside the CPU, not {listing(names)}")
    return names[0] if names else None

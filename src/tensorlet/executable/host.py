"""What this CPU can do."""

from pathlib import Path

import numpy as np

from tensorlet.executable import cache


def host_features() -> set[str]:
    """In LLVM's names, and in NumPy's for ARM's dot product, which LLVM does not report."""
    simd = np.show_config(mode="dicts").get("SIMD Extensions", {})
    from_numpy = [*simd.get("baseline", ()), *simd.get("found", ())]
    flags = _linux_flags()
    if flags is None:
        return {*from_numpy, *_ask_llvm()}
    # Loading LLVM only to ask would double the start of a small model, so its answer is kept.
    # Under an emulator the flags are those of the real CPU, but NumPy sees the emulated one.
    key = f"features {from_numpy} {flags}"
    known = cache.load(key)
    if known is None:
        known = " ".join(_ask_llvm()).encode()
        cache.store(key, known)
    return {*from_numpy, *known.decode().split()}


def _ask_llvm() -> list[str]:
    from llvmlite import binding

    try:
        return [name for name, is_on in binding.get_host_cpu_features().items() if is_on]
    except RuntimeError:  # LLVM cannot list them on every system.
        return []


def _linux_flags() -> str | None:
    """The line in which Linux lists an x86 CPU's features."""
    try:
        with Path("/proc/cpuinfo").open(encoding="utf-8", errors="replace") as lines:
            return next((line for line in lines if line.startswith("flags")), None)
    except OSError:
        return None

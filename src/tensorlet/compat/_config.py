"""Devices, threads and logging."""

import logging
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from tensorlet.compat._namespaces import VERSION as VERSION
from tensorlet.core.errors import InvalidValueError
from tensorlet.runtime import devices

DEBUG, INFO, WARN = logging.DEBUG, logging.INFO, logging.WARNING
ERROR, FATAL = logging.ERROR, logging.CRITICAL

_logger = logging.getLogger("tensorflow")
debug, info, warning = _logger.debug, _logger.info, _logger.warning
error, fatal = _logger.error, _logger.critical
set_verbosity, get_verbosity = _logger.setLevel, _logger.getEffectiveLevel


def get_logger() -> logging.Logger:
    return _logger


@dataclass
class _Settings:
    threads: int | None = None
    """For the sessions and models that are made from now on."""
    runs_functions_eagerly: bool = False


settings = _Settings()


def run_functions_eagerly(run_eagerly: bool) -> None:
    settings.runs_functions_eagerly = bool(run_eagerly)


def functions_run_eagerly() -> bool:
    return settings.runs_functions_eagerly


def set_intra_op_parallelism_threads(num_threads: int) -> None:
    """0 means all the cores that the process may use."""
    if not isinstance(num_threads, int) or num_threads < 0:
        raise InvalidValueError(f"the number of threads must be 0 or more, not {num_threads!r}")
    settings.threads = num_threads or None


def get_intra_op_parallelism_threads() -> int:
    return settings.threads or 0


def get_inter_op_parallelism_threads() -> int:
    return 1


class PhysicalDevice(NamedTuple):
    name: str
    device_type: str


class LogicalDeviceConfiguration(NamedTuple):
    memory_limit: float | None = None
    experimental_priority: int | None = None
    experimental_device_ordinal: int | None = None


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """Only the CPU, which is where everything that goes through this module runs."""
    return [PhysicalDevice("/physical_device:CPU:0", "CPU")] if device_type in (None, "CPU") else []


def list_logical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    return [cpu._replace(name="/device:CPU:0") for cpu in list_physical_devices(device_type)]


def device(device_name: Any) -> AbstractContextManager[None]:
    """As with TensorFlow's soft placement, the ops of this block run where they can."""
    if isinstance(device_name, str) and device_name:
        devices.full_name(device_name)  # A malformed name fails here.
    return nullcontext()


def is_gpu_available(*args: Any, **kwargs: Any) -> bool:
    return False


def is_built_with_cuda() -> bool:
    return False


def get_build_info() -> dict[str, bool]:
    return dict.fromkeys(("is_cuda_build", "is_rocm_build", "is_tensorrt_build"), False)


def gpu_device_name() -> str:
    return ""


def run_app(main: Callable[..., Any] | None = None, argv: list[str] | None = None) -> NoReturn:
    """Parses the flags, calls `main`, by default the script's own, with the rest, and exits."""
    from absl.flags import FLAGS

    sys.exit((main or sys.modules["__main__"].main)(FLAGS(argv or sys.argv, known_only=True)))

"""The settings of LiteRT's `CompiledModel`. Only the threads and the kernel mode have an effect."""

import enum
from typing import Any, Self


class HardwareAccelerator(enum.IntFlag):
    """Where a model may run. The choice must include the CPU."""

    CPU = 1
    GPU = 2
    NPU = 4


class CpuKernelMode(enum.IntEnum):
    """REFERENCE means the NumPy kernels; the rest mean the usual ones."""

    DELEGATE = 0
    XNNPACK = 0
    REFERENCE = 1
    BUILTIN = 2


class _Unused:
    """Settings for parts of LiteRT that have no counterpart here."""

    def __init__(self, **settings: Any) -> None:
        vars(self).update(settings)


class GpuOptions(_Unused):
    """Accepted so that programs need no change."""


class EnvironmentOptions(_Unused):
    """Accepted so that programs need no change."""


class CpuOptions(_Unused):
    """With `num_threads=0`, a run may use all the cores of the process."""

    def __init__(
        self, num_threads: int = 0, kernel_mode: CpuKernelMode | None = None, **tuning: Any
    ) -> None:
        super().__init__(**tuning)
        self.num_threads, self.kernel_mode = num_threads, kernel_mode


class Options:
    """How to compile a model."""

    def __init__(
        self,
        hardware_accelerators: HardwareAccelerator = HardwareAccelerator.CPU,
        cpu_options: CpuOptions | None = None,
        gpu_options: GpuOptions | None = None,
    ) -> None:
        self.hardware_accelerators = hardware_accelerators
        self.cpu_options = cpu_options or CpuOptions()
        self.gpu_options = gpu_options or GpuOptions()

    @classmethod
    def create(cls) -> Self:
        return cls()


class Environment:
    """In LiteRT this says where its plug-ins are. There are none here."""

    def __init__(self, options: Any = None) -> None:
        self.options = options or EnvironmentOptions()

    @classmethod
    def create(cls, options: Any = None, **paths: Any) -> Self:
        return cls(options or EnvironmentOptions(**paths))

    def close(self) -> None:
        """There is nothing to release."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

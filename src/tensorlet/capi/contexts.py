"""TFE_Context. An op has ended when TFE_Execute returns, in an asynchronous context too."""

import threading
from typing import Any

from tensorlet.capi import values
from tensorlet.capi.functions import CFunction
from tensorlet.capi.handles import Handle
from tensorlet.capi.listings import DeviceList
from tensorlet.capi.shim.memory import Bytes
from tensorlet.capi.shim.services import native
from tensorlet.capi.shim.status import Buffer
from tensorlet.core import proto
from tensorlet.core.errors import InvalidArgumentError, InvalidValueError, NotFoundError
from tensorlet.eager.context import Context
from tensorlet.graph.function import Function
from tensorlet.runtime import devices
from tensorlet.runtime.runtime import Runtime

_SILENT = 2
"""The default placement policy. Handles lie in the host's memory, so no policy refuses a copy."""


class Options(Handle):
    c_name = "TFE_ContextOptions"

    def __init__(self) -> None:
        self.config, self.is_async, self.policy = proto.ConfigProto(), False, _SILENT


class Executor(Handle):
    c_name = "TFE_Executor"

    def __init__(self, is_async: bool) -> None:
        self.is_async = is_async


class CContext(Handle):
    c_name = "TFE_Context"

    def __init__(self, options: Options) -> None:
        self.context = Context()
        threads = max(options.config.intra_op_parallelism_threads, 0) or None
        self.context.runtime = Runtime(threads=threads)
        self.is_soft = options.config.allow_soft_placement
        self.is_async, self.policy = options.is_async, options.policy
        self.per_thread = threading.local()
        self.prepared: dict[bytes, Any] = {}
        """By the logs of ops."""
        self.function_counts: dict[str, int] = {}

    def device(self, name: str) -> str:
        full_name = devices.full_name(name)
        try:
            return devices.resolve(full_name)
        except InvalidValueError:
            if self.is_soft:
                return devices.CPU
            raise

    def forget_kernels(self) -> None:
        earlier, self.context = self.context, Context()
        self.context.runtime, self.context.functions = earlier.runtime, earlier.functions
        self.prepared = {}

    def function(self, name: str) -> Function:
        if name not in self.context.functions:
            raise NotFoundError(f"the context has no function {name!r}")
        return self.context.functions[name]


def TFE_NewContextOptions() -> Options:
    return Options()


def TFE_ContextOptionsSetConfig(options: Options, data: Bytes, size: int) -> None:
    options.config = values.parse(proto.ConfigProto, data, size)


def TFE_ContextOptionsSetAsync(options: Options, is_on: bool) -> None:
    options.is_async = is_on


def TFE_ContextOptionsSetDevicePlacementPolicy(options: Options, policy: int) -> None:
    options.policy = policy


def TFE_NewContext(options: Options | None) -> CContext:
    return CContext(options or Options())


def TFE_ContextListDevices(context: CContext) -> DeviceList:
    return DeviceList()


def TFE_ContextClearCaches(context: CContext) -> None:
    context.forget_kernels()


def TFE_ContextSetSoftDevicePlacement(context: CContext, is_on: bool) -> None:
    context.is_soft, context.prepared = is_on, {}


def TFE_ContextSetThreadLocalDevicePlacementPolicy(context: CContext, policy: int) -> None:
    context.per_thread.policy = policy


def TFE_ContextGetDevicePlacementPolicy(context: CContext) -> int:
    return getattr(context.per_thread, "policy", context.policy)


def TFE_HostAddressSpace(context: CContext, buffer: Buffer) -> None:
    values.fill(buffer, devices.CPU.rpartition("/")[0].encode())


def TFE_TensorHandleCopyToDevice(handle: int, context: CContext, device: str) -> int:
    context.device(device)
    if not handle:
        raise InvalidArgumentError("the handle is NULL")
    return native.TFE_TensorHandleCopySharingTensor(handle, 0)


def TFE_ContextAddFunction(context: CContext, function: CFunction) -> None:
    """A function that is added twice has to be removed twice."""
    added = Function.from_definition(function.definition)
    context.context.add_function(added)
    context.function_counts[added.name] = context.function_counts.get(added.name, 0) + 1


def TFE_ContextAddFunctionDef(context: CContext, data: Bytes, size: int) -> None:
    TFE_ContextAddFunction(context, CFunction(values.parse(proto.FunctionDef, data, size)))


def TFE_ContextRemoveFunction(context: CContext, name: str) -> None:
    if not context.function_counts.get(name):
        raise InvalidArgumentError(f"the context has no function {name!r}")
    context.function_counts[name] -= 1
    if not context.function_counts[name]:
        del context.context.functions[name], context.function_counts[name]
        context.forget_kernels()


def TFE_ContextHasFunction(context: CContext, name: str) -> bool:
    return name in context.context.functions


def TFE_ContextGetFunction(context: CContext, name: str) -> CFunction:
    return CFunction(context.function(name).definition)


def TFE_ContextGetFunctionDef(context: CContext, name: str, buffer: Buffer) -> None:
    values.fill(buffer, context.function(name).definition)


def TFE_NewExecutor(is_async: bool, streams: bool, most_queued: int) -> Executor:
    return Executor(is_async)


def TFE_ExecutorIsAsync(executor: Executor) -> bool:
    return executor.is_async


def TFE_ContextSetExecutorForThread(context: CContext, executor: Executor) -> None:
    context.per_thread.is_async = executor.is_async


def TFE_ContextGetExecutorForThread(context: CContext) -> Executor:
    return Executor(getattr(context.per_thread, "is_async", context.is_async))

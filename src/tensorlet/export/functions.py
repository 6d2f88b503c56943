"""Emits the functions that a library's header declares, and links them with its data."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from tensorlet.backends.cpu.codegen import jit, shared_object
from tensorlet.backends.cpu.codegen.functions import Function, as_int, words_at
from tensorlet.backends.cpu.codegen.shared_object import Blob
from tensorlet.backends.cpu.codegen.values import Pointer, Value, at_most, select
from tensorlet.core.errors import Code
from tensorlet.executable.target import TARGETS, Target
from tensorlet.export import cpu, interpreter, memory, workers
from tensorlet.export.image import Image
from tensorlet.export.layout import (
    CODE_SYMBOL,
    DATA_SYMBOL,
    FINE,
    MISMATCH,
    WORD,
    Arena,
    Context,
    Failure,
    Given,
    Prepared,
    SignatureRecord,
    TargetRecord,
)

_BASELINES = {"x86_64": replace(TARGETS["sse4"], cpu="x86-64"), "aarch64": TARGETS["neon"]}
"""These functions run before the CPU is known."""
_LIBC = ("libc.so.6", "libpthread.so.0")
"""The threads had a file of their own until glibc 2.34."""


class Functions:
    def __init__(
        self,
        image: Image,
        records: Mapping[Target, int],
        *,
        signature_count: int,
        register_count: int,
        threads: int,
    ) -> None:
        """`records` has the offset of each target's, the widest first."""
        self._image, self._records = image, records
        self._signature_count, self._register_count = signature_count, register_count
        self._threads = threads

    def link(self, name: str) -> list[Any]:
        """The library's file, in pieces."""
        architecture = next(iter(self._records)).architecture
        exported = (self.create, self.destroy, self.run, self.reset, self.error, self.target)
        inner = (*memory.FUNCTIONS, *workers.FUNCTIONS, interpreter.execute)
        exports = {f"{name}_{function.__name__}": function for function in exported}
        functions = {**exports, **{f"tl.{function.__name__}": function for function in inner}}
        functions["tl.destroy"] = self.destroy
        objects = [_compiled(_BASELINES[architecture], *item) for item in functions.items()]
        data, code = self._image.data, self._image.code
        blobs = {
            CODE_SYMBOL: Blob(code.content, code.alignment, executable=True),
            DATA_SYMBOL: Blob(data.content, data.alignment),
            **cpu.blobs(architecture),
        }
        return shared_object.link(
            objects, soname=f"lib{name}.so", exports=exports, blobs=blobs, needed=_LIBC
        )

    def create(self, k: Function, result: Value, threads: Value, wanted: Value) -> None:
        threads = as_int(threads)
        with k.when(result.equals(0)):
            k.gives(Code.INVALID_ARGUMENT)
        words_at(result)[0] = 0
        with k.when(threads < 0):
            k.gives(Code.INVALID_ARGUMENT)
        target = self._chosen(k, wanted)
        count, registers = self._signature_count + 1, self._register_count
        address = k.invoke("calloc", Context.SIZE + count * (Prepared.SIZE + registers), WORD)
        with k.when(address.equals(0)):
            k.gives(Code.RESOURCE_EXHAUSTED)
        context = words_at(address)
        context[Context.TARGET] = target.address
        for number in range(count):
            own = context + Context.SIZE + count * Prepared.SIZE + number * registers
            _prepared(context, number)[Prepared.REGISTERS] = own.address
            own[Given.CONTEXT] = address
            own[Given.DATA], own[Given.CODE] = map(k.address_of, (DATA_SYMBOL, CODE_SYMBOL))
            own[Given.PREPARED] = (_prepared(context, number) + Prepared.ARENA).address
        for program in TargetRecord.SET_UP, TargetRecord.RESET:
            with k.when(self._execute_own(k, context, program).differs(FINE)):
                k.invoke("tl.destroy", address)
                k.gives(Code.RESOURCE_EXHAUSTED)
        threads = select(threads.equals(0), k.invoke("tl.count_cores"), threads)
        threads = at_most(threads, self._threads)
        with k.when((threads > 1) & (target[TargetRecord.WORKER] >= 0)):
            k.invoke("tl.start_workers", address, threads)
        words_at(result)[0] = address

    def _chosen(self, k: Function, wanted: Value) -> Pointer:
        """The widest target that this CPU runs, or the one of this name."""
        chosen, is_there = k.variable(0), k.variable(wanted.equals(0))
        answers = cpu.which_run(k, list(self._records))
        for offset, runs in reversed(list(zip(self._records.values(), answers))):
            record, is_meant = _data(k, offset), k.variable(wanted.equals(0))
            with k.when(wanted.differs(0)):
                order = k.invoke("strcmp", wanted, _data(k, record[TargetRecord.NAME]))
                is_meant.set(as_int(order).equals(0))
            is_there.set(is_there.get() | is_meant.get())
            chosen.set(select(runs & is_meant.get(), record.address, chosen.get()))
        with k.when(chosen.get().equals(0)):
            k.gives(select(is_there.get(), k.constant(Code.UNAVAILABLE), Code.INVALID_ARGUMENT))
        return words_at(chosen.get())

    def destroy(self, k: Function, address: Value) -> None:
        context = words_at(address)
        with k.when(address.equals(0)):
            k.gives(0)
        k.invoke("tl.stop_workers", address)
        for arena in range(Context.KEPT, Context.SIZE, Arena.SIZE):
            k.invoke("tl.release", context + arena)
        with k.loop(self._signature_count) as number:
            k.invoke("tl.release", _prepared(context, number) + Prepared.ARENA)
        k.invoke("free", address)

    def run(
        self, k: Function, address: Value, signature: Value, inputs: Value, outputs: Value
    ) -> None:
        context, number = self._entered(k, address), as_int(signature)
        with k.when((number < 0) | (number >= self._signature_count)):
            self._fail(k, context, "the library has no signature of this number")
        with k.when(outputs.equals(0)):
            self._fail(k, context, "the outputs are NULL")
        prepared, turn = _prepared(context, number), context[Context.TURN]
        registers = words_at(prepared[Prepared.REGISTERS])
        results = context + Context.RESULTS + turn * Arena.SIZE
        registers[Given.INPUTS], registers[Given.OUTPUTS] = inputs, outputs
        registers[Given.RESULTS] = results.address
        for arena in results, context + Context.SCRATCH:
            k.invoke("tl.rewind", arena)
        status = k.variable(MISMATCH)
        with k.when(prepared[Prepared.RUN].differs(0) & inputs.differs(0)):
            status.set(_execute(k, prepared, prepared[Prepared.RUN]))
        with k.when(status.get().equals(MISMATCH)):
            record = _target(context) + TargetRecord.SIZE + number * SignatureRecord.SIZE
            status.set(_prepare(k, prepared, record))
            with k.when(status.get().equals(FINE)):
                status.set(_execute(k, prepared, prepared[Prepared.RUN]))
            status.set(
                select(status.get().equals(MISMATCH), record[SignatureRecord.REFUSAL], status.get())
            )
        context[Context.TURN] = select(status.get().equals(FINE), 1 - turn, turn)
        self._leave(k, context, status.get())

    def reset(self, k: Function, address: Value) -> None:
        context = self._entered(k, address)
        self._leave(k, context, self._execute_own(k, context, TargetRecord.RESET))

    def _execute_own(self, k: Function, context: Pointer, program: TargetRecord) -> Value:
        return _execute(k, _prepared(context, self._signature_count), _target(context)[program])

    def error(self, k: Function, address: Value) -> None:
        with k.when(address.equals(0)):
            k.gives(_data(k, self._image.text("the context is NULL")))
        message = words_at(address)[Context.MESSAGE]
        k.gives(select(message.equals(0), _data(k, self._image.text("")).address, message))

    def target(self, k: Function, address: Value) -> None:
        with k.when(address.differs(0)):
            k.gives(_data(k, _target(words_at(address))[TargetRecord.NAME]))

    def _entered(self, k: Function, address: Value) -> Pointer:
        context = words_at(address)
        with k.when(address.equals(0)):
            k.gives(Code.INVALID_ARGUMENT)
        with k.when((context + Context.USERS).fetch_add(k.constant(1)).differs(0)):
            self._fail(k, context, "another thread is using the context", Code.FAILED_PRECONDITION)
        return context

    def _fail(
        self, k: Function, context: Pointer, text: str, code: Code = Code.INVALID_ARGUMENT
    ) -> None:
        self._leave(k, context, k.constant(self._image.failure(code, text)))

    def _leave(self, k: Function, context: Pointer, status: Value) -> None:
        no_memory = self._image.failure(Code.RESOURCE_EXHAUSTED, "there is not enough memory")
        offset = select(status.equals(interpreter.NO_MEMORY), no_memory, status)
        failure = _data(k, select(status.equals(FINE), self._image.failure(Code.OK, ""), offset))
        context[Context.MESSAGE] = (failure + Failure.TEXT).address
        (context + Context.USERS).fetch_add(k.constant(-1))
        k.gives(failure[Failure.CODE])


def _data(k: Function, offset: Value | int) -> Pointer:
    return words_at(k.address_of(DATA_SYMBOL) + offset)


def _target(context: Pointer) -> Pointer:
    return words_at(context[Context.TARGET])


def _prepared(context: Pointer, signature: Value | int) -> Pointer:
    return context + Context.SIZE + signature * int(Prepared.SIZE)


def _execute(k: Function, prepared: Pointer, program: Value) -> Value:
    return k.invoke("tl.execute", _data(k, program), prepared[Prepared.REGISTERS])


def _prepare(k: Function, prepared: Pointer, signature: Pointer) -> Value:
    """With the first variant that takes the inputs."""
    prepared[Prepared.RUN] = 0
    checked = _execute(k, prepared, signature[SignatureRecord.CHECK])
    status, tried = (
        k.variable(select(checked.equals(FINE), k.constant(MISMATCH), checked)),
        k.variable(0),
    )
    count = select(checked.equals(FINE), signature[SignatureRecord.VARIANT_COUNT], 0)
    with k.while_(lambda: status.get().equals(MISMATCH) & (tried.get() < count)):
        programs = _data(k, signature[SignatureRecord.VARIANTS]) + 2 * tried.get()
        k.invoke("tl.rewind", prepared + Prepared.ARENA)
        status.set(_execute(k, prepared, programs[0]))
        prepared[Prepared.RUN] = select(status.get().equals(FINE), programs[1], 0)
        tried.set(tried.get() + 1)
    return status.get()


def _compiled(target: Target, name: str, emit: Callable[..., None]) -> bytes:
    count = len(inspect.signature(emit).parameters) - 1
    k = Function(target, name, count)
    emit(k, *(k.arguments[index] for index in range(count)))
    return jit.relocatable(k)

"""Emits functions that have a name and C's calling convention, for a shared object."""

from collections.abc import Callable, Mapping

from tensorlet.backends.cpu.codegen import ir
from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Pointer, Value, llvm_type
from tensorlet.core import dtypes
from tensorlet.executable.target import Target

Word = Value | Pointer | int


class Function(Emitter):
    """Its arguments and its result are 64-bit words. The result is 0 unless it `gives` another.

    A C `int` fills only the low half of such a word, so read one with `as_int`.
    """

    def __init__(self, target: Target, name: str, argument_count: int) -> None:
        super().__init__(target)
        self._result = self.arguments + argument_count
        self._result[0] = 0
        (body,) = self.module.functions
        body.linkage = "internal"
        word = llvm_type(dtypes.int64)
        outer = ir.Function(self.module, ir.FunctionType(word, [word] * argument_count), name)
        outer.attributes.add("nounwind")
        builder = ir.IRBuilder(outer.append_basic_block())
        room = builder.alloca(word, argument_count + 1)
        room.type = body.args[0].type
        words = Pointer(builder, room, dtypes.int64)
        for index, argument in enumerate(outer.args):
            words[index] = Value(builder, argument, dtypes.int64)
        builder.call(body, [room])
        builder.ret(words[argument_count].ir)

    def word(self, x: Word) -> Value:
        return x.address if isinstance(x, Pointer) else self.index(x)

    def gives(self, result: Word) -> None:
        """Returns. Nothing more may be emitted in the same block."""
        self._result[0] = self.word(result)
        self.builder.ret_void()

    def finish(self) -> str:
        if self.builder.block.is_terminated:
            self.builder.position_at_end(self.builder.append_basic_block())
        return super().finish()

    def address_of(self, symbol: str) -> Value:
        """Of a function or a blob, which the linker finds or imports."""
        found = self.module.globals.get(symbol)
        if found is None:
            found = ir.GlobalVariable(self.module, llvm_type(dtypes.uint8), symbol)
        number = self.builder.ptrtoint(found, llvm_type(dtypes.int64))
        return Value(self.builder, number, dtypes.int64)

    def invoke(self, symbol: str, *arguments: Word) -> Value:
        return self.call_c(self.address_of(symbol), *map(self.word, arguments))

    def switch(self, key: Value, cases: Mapping[int, Callable[[], None]]) -> None:
        builder = self.builder
        after = builder.append_basic_block()
        jump = builder.switch(key.ir, after)
        for number, emit in cases.items():
            block = builder.append_basic_block()
            jump.add_case(key.like(number).ir, block)
            builder.position_at_end(block)
            emit()
            if not builder.block.is_terminated:
                builder.branch(after)
        builder.position_at_end(after)


def as_int(word: Value) -> Value:
    return word.cast(dtypes.int32).cast(dtypes.int64)


def words_at(address: Value) -> Pointer:
    return Pointer.at(address, dtypes.int64)

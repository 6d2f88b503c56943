"""Emits functions that have a name and C's calling convention, for a shared object."""

from collections.abc import Callable, Mapping

from tensorlet.backends.cpu.codegen import ir
from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Pointer, Value, call_text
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
        self._name, self._argument_count = name, argument_count
        self._symbols: dict[str, None] = {}

    def word(self, x: Word) -> Value:
        return x.address if isinstance(x, Pointer) else self.index(x)

    def gives(self, result: Word) -> None:
        """Returns. Nothing more may be emitted in the same block."""
        self._result[0] = self.word(result)
        self.builder.ret_void()

    def finish(self, linkage: str = "internal") -> str:
        if self.builder.block.is_terminated:
            self.builder.position_at_end(self.builder.append_basic_block())
        others = (f'@"{x}" = external global i8\n' for x in self._symbols if x != self._name)
        return "".join([*others, super().finish(linkage), self._wrapper()])

    def _wrapper(self) -> str:
        """It takes the arguments from C, and lays them out as a kernel's."""
        builder, count = ir.Builder(), self._argument_count
        words = Pointer(builder, builder.result(f"alloca i64, i32 {count + 1}"), dtypes.int64)
        arguments = [Value(builder, builder.new_name(), dtypes.int64) for _ in range(count)]
        for index, argument in enumerate(arguments):
            words[index] = argument
        builder.do(call_text(f"{self.target.calling_convention} void", "@entry", [words]))
        builder.terminate(f"ret {words[count]}")
        head = f'define i64 @"{self._name}"({", ".join(map(str, arguments))})'
        return f"{head} nounwind {{\n{builder}\n}}\n"

    def address_of(self, symbol: str) -> Value:
        """Of a function or a blob, which the linker finds or imports."""
        self._symbols[symbol] = None
        return Pointer(self.builder, f'@"{symbol}"', dtypes.uint8).address

    def invoke(self, symbol: str, *arguments: Word) -> Value:
        return self.call_c(self.address_of(symbol), *map(self.word, arguments))

    def switch(self, key: Value, cases: Mapping[int, Callable[[], None]]) -> None:
        builder = self.builder
        after = builder.append_basic_block()
        blocks = {number: builder.append_basic_block() for number in cases}
        table = " ".join(f"{key.like(x)}, label {block.label}" for x, block in blocks.items())
        builder.terminate(f"switch {key}, label {after.label} [{table}]")
        for block, emit in zip(blocks.values(), cases.values()):
            builder.position_at_end(block)
            emit()
            if not builder.block.is_terminated:
                builder.branch(after)
        builder.position_at_end(after)


def as_int(word: Value) -> Value:
    return word.cast(dtypes.int32).cast(dtypes.int64)


def words_at(address: Value) -> Pointer:
    return Pointer.at(address, dtypes.int64)

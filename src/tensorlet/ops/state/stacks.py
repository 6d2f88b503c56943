"""The stacks in which TensorFlow 1 loops keep values for their gradients."""

from dataclasses import field

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.resources import box
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.state.handles import reference_handle, resolve


@dataclass(eq=False)
class Stack:
    dtype: DType
    capacity: int = -1
    """Negative for no limit."""
    items: list[Array] = field(default_factory=list)
    is_closed: bool = False


def _open_stack(handle: Array, dtype: DType) -> Stack:
    stack = resolve(handle, Stack)
    if stack.is_closed:
        raise InvalidArgumentError("the stack has been closed")
    if stack.dtype is not dtype:
        raise InvalidArgumentError(f"the stack holds {stack.dtype}, not {dtype}")
    return stack


class _NewStack(Op):
    elem_type: DType
    ignored = ("stack_name",)
    differentiable = False


@op("Stack")
class StackV1(_NewStack):
    def infer(self) -> Shape:
        return (2,)

    def run(self) -> Array:
        return reference_handle(b"_stacks", self.node_name.encode(), Stack(self.elem_type))


@op("StackV2")
class StackV2(_NewStack):
    def infer(self, max_size: Spec) -> Shape:
        return max_size.require_rank(0, "the largest size")

    def run(self, max_size: Array) -> Array:
        return box(Stack(self.elem_type, int(max_size)))


@op("StackPush", "StackPushV2")
class StackPush(Op):
    T: DType
    ignored = ("swap_memory",)
    differentiable = False

    def infer(self, handle: Spec, item: Spec) -> Spec:
        return item.without_value()

    def run(self, handle: Array, item: Array) -> Array:
        stack = _open_stack(handle, self.T)
        if 0 <= stack.capacity <= len(stack.items):
            raise InvalidArgumentError(f"the stack is full: it takes {stack.capacity} items")
        stack.items.append(item)
        return item


@op("StackPop", "StackPopV2")
class StackPop(Op):
    elem_type: DType
    differentiable = False

    def infer(self, handle: Spec) -> Shape:
        return None

    def run(self, handle: Array) -> Array:
        stack = _open_stack(handle, self.elem_type)
        if not stack.items:
            raise InvalidArgumentError("the stack is empty")
        return stack.items.pop()


@op("StackClose", "StackCloseV2")
class StackClose(Op):
    def infer(self, handle: Spec) -> None:
        return None

    def run(self, handle: Array) -> None:
        stack = resolve(handle, Stack)
        stack.items.clear()
        stack.is_closed = True

"""Steps of kernel calls: what a region is lowered to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field, replace
from typing import NamedTuple

from tensorlet.backends.cpu.codegen.emitter import NativeKernel
from tensorlet.backends.cpu.views import NO_MOVES, Buffer, View
from tensorlet.core.dataclasses import dataclass
from tensorlet.executable.driver import (
    When,
)
from tensorlet.executable.schema import Label

SHARED_NANOSECONDS = 4000
"""The least estimated work for which other threads are worth their hand-over."""
TRIAL_NANOSECONDS = range(2000, 16_000)
"""Whether they are worth it for such a step of a counted loop is found by timing."""


class PerTask(NamedTuple):
    """An integer argument that grows along the inner axis of a group's grid."""

    first: int
    step: int


class Iteration:
    """An integer argument that counts the iterations of a counted loop, and is 0 outside of one."""


class Callee(NamedTuple):
    """The address of a kernel that another one calls."""

    kernel: NativeKernel


Argument = int | PerTask | Iteration | Callee | View


class Call(NamedTuple):
    kernel: NativeKernel
    arguments: Mapping[str, Argument]
    """A view stands for its address, and must cover all that the kernel reaches through it."""

    def redirected(self, scratch: Mapping[Buffer, tuple[Buffer, int]]) -> "Call":
        """With some buffers replaced by scratch space that holds their elements from an offset."""
        arguments = dict(self.arguments)
        for name, view in arguments.items():
            if isinstance(view, View) and view.buffer in scratch:
                buffer, start = scratch[view.buffer]
                arguments[name] = replace(
                    view, buffer=buffer, offset=view.offset - start, per_task=NO_MOVES
                )
        return Call(self.kernel, arguments)


class Group(NamedTuple):
    """A grid of tasks, each of which makes these calls in order."""

    calls: Sequence[Call]
    inner: int = 1
    middle: int = 1
    outer: int = 1

    @property
    def tasks(self) -> int:
        return self.inner * self.middle * self.outer


class Jump(NamedTuple):
    when: When
    target: "Step"


@dataclass
class Step:
    """Tasks that may run at the same time. One without any is a jump, or a jump's target."""

    groups: Sequence[Group]
    nanoseconds: int
    """A rough estimate for one thread."""
    label: Label = field(default_factory=Label)
    operations: int = 0
    """The arithmetic of the plain way to compute it, for the profile."""
    loop: "Loop | None" = None
    jump: Jump | None = None

    @property
    def tasks(self) -> int:
        return sum(group.tasks for group in self.groups)

    @classmethod
    def fusing(cls, chain: Sequence["Step"], groups: Sequence[Group]) -> "Step":
        """One step whose tasks do all the work of these."""
        ops = " > ".join(step.label.ops for step in chain)
        return cls(
            groups,
            sum(step.nanoseconds for step in chain),
            Label(ops, chain[0].label.first_node, chain[-1].label.result),
            sum(step.operations for step in chain),
            chain[0].loop,
        )

    def buffers(self) -> Iterator[Buffer]:
        for group in self.groups:
            for call in group.calls:
                yield from (x.buffer for x in call.arguments.values() if isinstance(x, View))


@dataclass(eq=False)
class Loop:
    """Shared by the neighbouring steps that are repeated, or skipped, together."""

    iterations: int = 1
    """More than 1 only if they are counted, so that views can move from one to the next."""
    outer: "Loop | None" = None


def outwards(loop: Loop | None) -> Iterator[Loop]:
    """It, and those around it."""
    while loop is not None:
        yield loop
        loop = loop.outer


def counted_iterations(loop: Loop | None) -> int:
    """Those of the counted loop that this is or lies in; 1 if there is none."""
    return max((each.iterations for each in outwards(loop)), default=1)

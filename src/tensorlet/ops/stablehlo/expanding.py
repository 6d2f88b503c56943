"""The base of the ops that stand for a function of ordinary ops."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.context import KernelContext
from tensorlet.core.errors import DeadlineExceededError, Error, InvalidArgumentError
from tensorlet.core.lengths import holds_open, is_open
from tensorlet.core.properties import cached_property
from tensorlet.core.registry import Op
from tensorlet.core.signature import OpSignature
from tensorlet.core.spec import SMALL, Array, Spec
from tensorlet.graph.body_shapes import spec_key
from tensorlet.graph.function import Function
from tensorlet.graph.tracing import BodyGraph, fresh_name
from tensorlet.ops.stablehlo.dims import NeedsShapesError

_MOST_REMEMBERED = 64


class Expanding(Op):
    """Its translation is made on first use, for what is known of the inputs by then.

    Most translations take any lengths. One that needs to know more is tried again by each later
    pass, and at the latest by the kernel.
    """

    needs_context = True
    settings: ClassVar[Sequence[int]] = ()
    """The inputs, such as strides, whose values shape the translation."""

    def __init__(self, signature: OpSignature, attrs: Any, node_name: str = "") -> None:
        super().__init__(signature, attrs, node_name)
        self.signature, self.attrs = signature, attrs

    def translate(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """Adds nodes to the default graph. Inputs and results are flat lists of its tensors."""
        raise NotImplementedError

    def attempts(self, specs: Sequence[Spec]) -> Any:
        """What to assume of the inputs, from the least to the most."""
        places = {index % len(specs) for index in self.settings}
        for keeps_open in (True, False):
            yield [_assumed(x, index in places, keeps_open) for index, x in enumerate(specs)]

    def expansion(self, specs: Sequence[Spec]) -> Function | None:
        for assumed in self.attempts(specs):
            key = tuple(map(spec_key, assumed))
            if key not in self._translations:
                if len(self._translations) >= _MOST_REMEMBERED:
                    self._translations.clear()
                self._translations[key] = self._translated(assumed)
            found = self._translations.get(key)
            if isinstance(found, Error):
                raise type(found)(found.message) from found.__cause__
            if found is not None:
                return found
        return None

    def infer(self, *arguments: Any) -> Any:
        specs = _flat(arguments)
        if (function := self.expansion(specs)) is None:
            return self._as_results([Spec(x) for x in self.signature.output_dtypes(self.attrs)])
        return self._as_results([y.without_value() for y in function.infer(specs)])

    def run(self, context: KernelContext, *arguments: Any) -> Any:
        arrays = _flat(arguments)
        function = self.expansion([Spec(dtypes.of_numpy(x.dtype), x.shape, x) for x in arrays])
        if function is None:
            raise InvalidArgumentError(
                "a shape within it depends on data, which XLA does not allow"
            )
        return self._as_results(context.call(function, arrays))

    @cached_property
    def _translations(self) -> dict[Any, Function | Error | None]:
        return {}

    def _translated(self, specs: Sequence[Spec]) -> Function | Error | None:
        graph = BodyGraph()
        try:
            with graph.recording(), np.errstate(all="ignore"):
                results = self.translate([graph.add_argument(spec) for spec in specs])
                function = graph.finish(fresh_name(self.op_type), results)
        except NeedsShapesError:
            return None
        except DeadlineExceededError:
            raise
        except Error as error:
            return error
        if function.output_dtypes != list(self.signature.output_dtypes(self.attrs)):
            found = ", ".join(map(str, function.output_dtypes))
            return InvalidArgumentError(f"it gives ({found}), which its attrs do not declare")
        return function

    def _as_results(self, flat: Sequence[Spec | Array]) -> Any:
        return flat[0] if self.signature.has_single_output else flat


def _flat(arguments: Sequence[Any]) -> list[Any]:
    return [x for item in arguments for x in (item if isinstance(item, list) else [item])]


def _assumed(x: Spec, is_setting: bool, keeps_open: bool) -> Spec:
    """An open length counts as unknown, or else is fixed at the one that it has."""

    def length(n: Any) -> int | None:
        return None if n is None or (keeps_open and is_open(n)) else int(n)

    value = x.value if is_setting and x.value is not None and x.value.size <= SMALL else None
    if value is not None and holds_open(value):
        items = list(map(length, value.flat))
        value = None if None in items else np.array(items, x.dtype.dtype).reshape(value.shape)
    return Spec(x.dtype, x.shape and tuple(map(length, x.shape)), value)

"""Runs one node's NumPy kernel, behind its shape rule."""

from collections.abc import Callable, Container, Mapping, Sequence
from contextvars import Context
from itertools import starmap
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.context import KernelContext
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, ResourceExhaustedError
from tensorlet.core.limits import is_metered, require_memory
from tensorlet.core.registry import NUMPY_FAULTS, Op
from tensorlet.core.shapes import Shape
from tensorlet.core.signature import OpSignature, group, ref_flags
from tensorlet.core.spec import SMALL, Array, Spec

_MOST_REMEMBERED_CHECKS = 256

_quiet = Context()
_quiet.run(np.seterr, all="ignore")
FLOAT_ERRORS, QUIET = next(iter(_quiet.items()))
"""The variable and the value that `np.errstate` sets, in ten times as long, to silence warnings."""


def apply_shape_rule(
    rules: Op,
    signature: OpSignature,
    attrs: Mapping[str, Any],
    inputs: Sequence[Spec],
    output_dtypes: Sequence[DType],
) -> list[Spec]:
    try:
        result = rules.infer(*signature.group_inputs(inputs, attrs))
    except InvalidArgumentError:
        raise
    except NUMPY_FAULTS as fault:
        raise InvalidArgumentError(str(fault)) from fault
    results = [result] if signature.has_single_output else result or ()
    if len(results) != len(output_dtypes):
        raise InvalidArgumentError(
            f"its attrs disagree on the number of results: {len(results)} or {len(output_dtypes)}"
        )
    return [
        item if isinstance(item, Spec) else Spec(dtype, item)
        for dtype, item in zip(output_dtypes, results, strict=True)
    ]


class _Probe(Spec):
    """The spec of a real array, which notes whether the shape rule looks at its value."""

    __slots__ = ("array", "was_read")

    def __init__(self, dtype: DType, array: Array) -> None:
        self.dtype = dtype
        self.shape = array.shape
        self.partial = self.handle = None
        self.array = array
        self.was_read = False

    @property
    def value(self) -> Array:  # type: ignore[override]
        self.was_read = True
        return self.array


class Kernel:
    """One node, ready to run on flat lists of arrays. Floating-point warnings must be off."""

    def __init__(
        self,
        rules: Op,
        signature: OpSignature,
        attrs: Mapping[str, Any],
        constants: Container[int] = (),
    ) -> None:
        """The inputs at `constants` have the same value in every call."""
        self._constants = constants
        self.rules = rules
        self.signature = signature
        self.attrs = attrs
        # Python finds these sooner here than on their owners.
        self.has_list_input, self._needs_context = signature.has_list_input, rules.needs_context
        self.has_single_output = signature.has_single_output
        self.input_dtypes = signature.input_dtypes(attrs)
        self.output_dtypes = signature.output_dtypes(attrs)
        self._ref_inputs: list[int] = []
        stored = self.output_dtypes
        if signature.has_ref:
            self._ref_inputs = [i for i, r in enumerate(ref_flags(signature.inputs, attrs)) if r]
            is_ref = ref_flags(signature.outputs, attrs)
            stored = [dtypes.resource if r else dtype for r, dtype in zip(is_ref, stored)]
        self._stored_as = [dtype.dtype for dtype in stored]
        self._widened = [
            index
            for index, dtype in enumerate(self.input_dtypes if rules.widens else ())
            if dtype.is_floating and dtype.size < 4 and index not in self._ref_inputs
        ]
        # The inputs whose values the rule reads, and the bytes of results for what it has passed.
        self._passed: tuple[tuple[int, ...], dict[Any, int]] = ((), {})
        self.run_eagerly: Callable[[KernelContext, Sequence[Array]], list[Array]] = self.__call__
        """An eager context may put a compiled program here."""
        self.may_compile = False
        self.is_worth_compiling: Callable[[KernelContext, Sequence[Array]], bool] = _never
        """Whether `run_eagerly` compiles for such inputs."""

    def __call__(self, context: KernelContext, inputs: Sequence[Array]) -> list[Array]:
        read, passed = self._passed
        result_bytes = passed.get(_key(inputs, read))
        if result_bytes is None:
            result_bytes = self._check(inputs)
        if result_bytes > context.max_memory:
            raise ResourceExhaustedError(
                f"the result takes {result_bytes:,} bytes; the limit is {context.max_memory:,}"
            )
        return self.compute(context, inputs)

    def key_of(self, inputs: Sequence[Array]) -> Any:
        """Equal for inputs that the shape rule cannot tell apart, unless it holds None."""
        return _key(inputs, self._passed[0])

    def result_bytes(self, inputs: Sequence[Array]) -> int:
        """As far as the shape rule, which this applies, can tell."""
        return self._passed[1].get(self.key_of(inputs)) or self._check(inputs)

    @property
    def checks_only_shapes(self) -> bool:
        """Whether the checks so far would pass on any inputs of the same shapes."""
        return not self._passed[0]

    @property
    def is_call(self) -> bool:
        return bool(self.signature.function_attrs) or hasattr(self.signature, "function")

    def values_read(self, shapes: Sequence[Shape], values: Mapping[int, Array]) -> set[int]:
        """Which of the inputs with these values the shape rule looks into."""
        if self.is_call or not hasattr(self.rules, "infer"):
            return set()
        probes = {index: _Probe(self.input_dtypes[index], x) for index, x in values.items()}
        specs = [
            probes.get(index) or Spec(dtype, shapes[index])
            for index, dtype in enumerate(self.input_dtypes)
        ]
        apply_shape_rule(self.rules, self.signature, self.attrs, specs, self.output_dtypes)
        return {index for index, probe in probes.items() if probe.was_read}

    def compute(self, context: KernelContext | None, inputs: Sequence[Any]) -> list[Array]:
        """Runs the kernel on inputs that the shape rule has passed."""
        if self._widened:
            inputs = list(inputs)
            for index in self._widened:
                inputs[index] = inputs[index].astype(np.float32)
        if self.has_list_input:
            inputs = group(self.signature.inputs, inputs, self.attrs)
        try:
            run = self.rules.run
            result = run(context, *inputs) if self._needs_context else run(*inputs)
            if self.has_single_output:
                return [np.asarray(result, self._stored_as[0])]
            if not self._stored_as:
                return []
            return list(starmap(np.asarray, zip(result, self._stored_as, strict=True)))
        except InvalidArgumentError:
            raise
        except NUMPY_FAULTS as fault:
            raise InvalidArgumentError(str(fault)) from fault
        except MemoryError as fault:
            raise ResourceExhaustedError(str(fault) or "out of memory") from None

    def _check(self, inputs: Sequence[Array]) -> int:
        # The nodes of a function are checked as they run, so its caller's rule would add nothing.
        if self.is_call or not hasattr(self.rules, "infer"):
            return 0
        probes = list(map(_Probe, self.input_dtypes, inputs))
        specs: list[Spec] = list(probes)
        for index in self._ref_inputs:
            specs[index] = Spec(self.input_dtypes[index])
        outputs = apply_shape_rule(
            self.rules, self.signature, self.attrs, specs, self.output_dtypes
        )
        result_bytes = 0
        for y in outputs:
            result_bytes += (y.size or 0) * y.dtype.dtype.itemsize
        if is_metered():
            for spec in (*specs, *outputs):
                if nbytes := spec.hollow_size * spec.dtype.dtype.itemsize:
                    require_memory(nbytes, f"{spec}, if its empty axes had length 1,")

        read, passed = self._passed
        for index, probe in enumerate(probes):
            if probe.was_read and index not in read and index not in self._constants:
                read, passed = self._passed = tuple(sorted((*read, index))), {}
        if len(passed) >= _MOST_REMEMBERED_CHECKS:
            passed.clear()
        if None not in (key := _key(inputs, read)):
            passed[key] = result_bytes
        return result_bytes


def _never(context: KernelContext, inputs: Sequence[Array]) -> bool:
    return False


def _key(inputs: Sequence[Array], read: Sequence[int]) -> Any:
    if not read and len(inputs) <= 2:
        return (inputs[0].shape, inputs[-1].shape) if inputs else ()
    key: list[Any] = []
    for array in inputs:
        key.append(array.shape)
    for index in read:
        array = inputs[index]
        key.append(array.tobytes() if array.size <= SMALL and not array.dtype.hasobject else None)
    return tuple(key)

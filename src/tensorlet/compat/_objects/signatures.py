"""Makes the signatures of a SavedModel: functions from named tensors to named tensors."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from tensorlet.autodiff.calls import apply_function
from tensorlet.compat import _functions
from tensorlet.compat._objects import tracking
from tensorlet.core import nest
from tensorlet.core.errors import InvalidValueError
from tensorlet.formats import saved_model_names as names
from tensorlet.graph.function import Function
from tensorlet.graph.tracing import fresh_name
from tensorlet.models.objects import kinds
from tensorlet.models.objects.arguments import Parameters
from tensorlet.models.objects.composites import CompositeSpec
from tensorlet.models.objects.functions import ConcreteFunction, RestoredFunction
from tensorlet.models.objects.structures import TensorSpec


def collect(root: Any, children: Mapping[str, Any], given: Any) -> kinds.Signatures:
    """Without `given`, the root's own signatures, or else its only function that could be one."""
    if given is None:
        given = children.get("signatures") or _keras_signature(root)
    if given is None:
        found = [x for x in map(_concrete, children.values()) if x is not None and _can_serve(x)]
        given = found[0] if len(found) == 1 else {}
    if not isinstance(given, Mapping):
        given = {names.DEFAULT_SERVING_SIGNATURE_DEF_KEY: given}
    return kinds.Signatures({key: _signature(key, function) for key, function in given.items()})


def _keras_signature(model: Any) -> Any:
    if not (tracking.is_keras_object(model) and hasattr(model, "predict") and model.built):
        return None
    from keras import tree

    functional = getattr(model, "_functional", None) or model
    if hasattr(functional, "_inputs_struct"):
        specs = tree.map_structure(lambda x: TensorSpec(x.shape, x.dtype), functional.input)
    else:
        shapes = next(iter(model._build_shapes_dict.values()))
        specs = tree.map_shape_structure(lambda x: TensorSpec(x, model.input_dtype), shapes)
    return _functions.Function(lambda inputs: model(inputs), [specs])


def _concrete(function: Any) -> ConcreteFunction | None:
    is_declared = getattr(function, "input_signature", None) is not None
    if isinstance(function, _functions.Function | RestoredFunction) and is_declared:
        return function.get_concrete_function()
    return function if isinstance(function, ConcreteFunction) else None


def _can_serve(concrete: ConcreteFunction) -> bool:
    results = concrete.structured_outputs
    items = results.values() if isinstance(results, Mapping) else results
    items = items if isinstance(results, Mapping | list | tuple) else [results]
    return all(isinstance(item, TensorSpec | CompositeSpec) for item in items)


def keywords_of(concrete: ConcreteFunction) -> list[str]:
    """A name for each of its tensor arguments: that of its spec, or else of its parameter."""
    args, kwargs = concrete.structured_input_signature
    named = [*zip([*concrete.parameters.positional, *["args"] * len(args)], args)]
    counts: Counter[str] = Counter()
    keywords = []
    for parameter, value in named + sorted(kwargs.items()):
        for leaf in nest.flatten(value):
            for _ in range(getattr(leaf, "component_count", isinstance(leaf, TensorSpec))):
                stem = getattr(leaf, "name", None) or parameter
                keywords.append(f"{stem}_{counts[stem]}" if counts[stem] else stem)
                counts[stem] += 1
    return keywords


def _signature(key: str, function: Any) -> ConcreteFunction:
    if (concrete := _concrete(function)) is None:
        raise InvalidValueError(
            f"the signature {key!r} must be a concrete function, or a tf.function with an "
            f"input_signature, not {function!r}"
        )
    if not _can_serve(concrete):
        raise InvalidValueError(
            f"the signature {key!r} must return tensors, alone or in one list or dict, "
            f"not {concrete.structured_outputs}"
        )
    inner, keywords = concrete.trace, keywords_of(concrete)

    def serve(**inputs: Any) -> dict[str, Any]:
        callee = Function(fresh_name("served"), inner.body)
        applied = apply_function(callee, [*map(inputs.get, keywords), *inner.captured])
        results = inner.structured(applied.outputs)
        if isinstance(results, Mapping):
            return dict(results)
        items = results if isinstance(results, list | tuple) else [results]
        fields = getattr(items, "_fields", [f"output_{index}" for index in range(len(items))])
        return dict(zip(fields, items))

    specs = {k: TensorSpec(x.shape, x.dtype, k) for k, x in zip(keywords, concrete.inputs)}
    trace = _functions.trace(serve, ((), specs))
    parameters = Parameters((), sorted(specs), takes_more_args=False, takes_more_kwargs=False)
    return ConcreteFunction(key, lambda: trace, parameters, sorted(specs))

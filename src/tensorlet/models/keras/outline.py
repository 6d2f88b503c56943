"""The layer table of a Keras file that cannot run, because some of its layers are custom."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tensorlet.core import nest
from tensorlet.core.errors import Error
from tensorlet.formats.keras.containers import KerasFile
from tensorlet.models.keras import loader
from tensorlet.models.keras.binding import bind_weights
from tensorlet.models.keras.layer import Layer
from tensorlet.models.keras.networks import Functional, InputLayer, Network
from tensorlet.models.keras.topology import Reference, references, substitute


def outline(file: KerasFile) -> Network:
    """The model, with each layer called whose inputs have a known shape.

    That ends at a custom layer, unless the file stores the shape of its result, as Keras 3 does.
    """
    model = loader.network_of(file, {})
    bind_weights(model, file)
    with model.translation.graph.as_default():
        model.add_variables()
        (_call_functional if isinstance(model, Functional) else _call_sequential)(model)
    return model


def _results(model: Network, member: Layer, arguments: Any, options: Any) -> list[Any]:
    with suppress(Error):
        if not member.unsupported_reasons():
            return nest.flatten(model.call_member(member, *arguments, **options))
    return []


def _stand_in(layer: Layer, shape: Any, dtype: Any) -> list[Any]:
    with suppress(Error):
        if isinstance(shape, list):
            return [layer.translation.graph.placeholder(dtype, [None, *shape[1:]])]
    return []


def _call_sequential(model: Network) -> None:
    results: list[Any] = []
    for index, member in enumerate(model.members):
        shape = (member.entry.get("build_config") or {}).get("input_shape")
        if not index:
            shape = loader.stored_input_shape(model)
        given = results or _stand_in(member, shape, loader.input_dtype(member))
        if index and given and not results:
            model.members[index - 1].calls.append(((), given))
        results = _results(model, member, given[:1], {}) if given else []


def _call_functional(model: Any) -> None:
    known: dict[tuple[str, int], list[Any]] = {}
    stored = dict(_stored_tensors(model.layers))
    for member in model.members:
        if isinstance(member, InputLayer):
            known[member.name, 0] = _stand_in(member, member.batch_shape, member.dtype)
            member.calls.append(((), known[member.name, 0]))

    def look_up(found: Reference) -> Any:
        results = known.get(model.topology.key(found), [])
        return results[found.index] if 0 <= found.index < len(results) else None

    for name, number in model.order:
        member, call = model.by_name[name], model.topology.calls[name][number]
        given = [call.arguments, call.options]
        results = []
        if all(look_up(found) is not None for found in references(given)):
            results = _results(model, member, *substitute(given, look_up))
        if not results:
            while tensor := stored.get((name, number, len(results))):
                if not (made := _stand_in(member, tensor.get("shape"), tensor.get("dtype"))):
                    break
                results += made
            member.calls.append(((), results))
        known[name, number] = results


def _stored_tensors(entries: Any) -> Iterator[tuple[Any, Any]]:
    pending = [entry.get("inbound_nodes") for entry in entries]
    while pending:
        match pending.pop():
            case {"keras_history": [str(name), int(call), int(index)]} as tensor:
                yield (name, call, index), tensor
            case dict() as item:
                pending += item.values()
            case list() as items:
                pending += items

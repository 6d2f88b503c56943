"""Decides which columns go to which inputs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tensorlet.batch.feeding import ColumnFeeder, ExampleFeeder, Feeder, WholeFeeder, as_array
from tensorlet.batch.sources.base import Wanted
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidValueError, UnimplementedError, listing, suggest
from tensorlet.core.properties import cached_property
from tensorlet.inputs import examples, usage
from tensorlet.inputs.opened import Entry
from tensorlet.inputs.ports import Port, Quantization
from tensorlet.inputs.tables import comparable
from tensorlet.inputs.values import Preparation


class Wiring:
    def __init__(
        self,
        entry: Entry,
        renamed: Mapping[str, Sequence[str]],
        preparation: Preparation,
        inner: Sequence[str] = (),
        whole_rows: bool = False,
    ) -> None:
        """`inner` names tensors to feed in place of what computes them."""
        self._settings = preparation, whole_rows
        chosen = list(map(entry.port, inner))
        self.required = [
            replace(port, shape=()) if usage.likely_shape(port) == () else port
            for port in chosen + entry.missing_inputs([port.key for port in chosen])
        ]
        optional = [x for x in entry.inputs.values() if x.has_default and x not in chosen]
        self._ports = self.required + optional
        for port in (*self.required, *entry.outputs.values()):
            if port.layout != "dense" or port.dtype.kind == "handle":
                raise UnimplementedError(f"{port.key!r} is {port.type}, which no column can hold")
        if not self.required and len(self._ports) == 1:
            self.required = self._ports
        if not self._ports:
            raise InvalidValueError("the model has no inputs; name a tensor to feed with --input")
        self._features = {port.key: examples.features_of(port) for port in self._ports}
        known = [*self._features, *(name for found in self._features.values() for name in found)]
        self._renamed = {}
        for key, names in renamed.items():
            if (found := _match(key, known)) is None:
                raise InvalidValueError(f"the model has no input {key!r}. It has {listing(known)}.")
            self._renamed[found] = names

    def _names_for(self, key: str) -> Sequence[str]:
        return self._renamed.get(key, [key])

    @cached_property
    def wanted(self) -> dict[str, Wanted]:
        """By the names that the columns should have."""
        wanted = {}
        for port in self._ports:
            for key, feature in self._features[port.key].items():
                wanted[self._names_for(key)[0]] = Wanted(
                    feature.dtype, _any_shape(key, feature.dtype)
                )
            names = self._names_for(port.key)
            check = ColumnFeeder(names, port, *self._settings).row
            if len(names) > 1:
                check = _any_shape(port.key, port.dtype, port.quantization)
            wanted |= dict.fromkeys(names, Wanted(port.dtype, check, bool(port.quantization)))
        return wanted

    def wanted_in(self, present: Collection[str]) -> dict[str, Wanted]:
        found = {_match(name, present): wanted for name, wanted in self.wanted.items()}
        return {name: wanted for name, wanted in found.items() if name is not None}

    def feeders(self, present: Collection[str], has_wholes: bool) -> list[Feeder]:
        feeders = (self._feeder(port, present, has_wholes) for port in self._ports)
        return [feeder for feeder in feeders if feeder is not None]

    def _feeder(self, port: Port, present: Collection[str], has_wholes: bool) -> Feeder | None:
        names = {name: _match(name, present) for name in self._names_for(port.key)}
        if all(names.values()):
            return ColumnFeeder(list(filter(None, names.values())), port, *self._settings)
        is_whole = self.required == [port] and (port.dtype is dtypes.string or not present)
        if has_wholes and is_whole and not self._renamed:
            return WholeFeeder(port, *self._settings)
        features = {
            key: (name, feature.dtype)
            for key, feature in self._features[port.key].items()
            if (name := _match(self._names_for(key)[0], present))
        }
        if features:
            return ExampleFeeder(features, port, *self._settings)
        if port not in self.required and port.key not in self._renamed:
            return None
        missing = next(name for name, found in names.items() if found is None)
        what = f"column {missing!r}"
        if self._features[port.key]:
            what += f", and none of the features {listing(self._features[port.key])}"
        raise InvalidValueError(
            f"it has no {what}. Its columns are {listing(present)}.{suggest(missing, present)}"
            f" Name the one to use with --column {port.key}=NAME."
        )


def _any_shape(name: str, dtype: DType, quantization: Quantization | None = None) -> Any:
    return lambda value: as_array(value, name, dtype, quantization)


def _match(name: str, present: Collection[str]) -> str | None:
    """The name itself, or the only one that differs from it just in case and spacing."""
    for spelling in name, name.removesuffix(":0"):
        if spelling in present:
            return spelling
    near = [other for other in present if comparable(other) == comparable(name)]
    return near[0] if len(near) == 1 else None

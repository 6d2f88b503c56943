"""Keeps only the best classes of a classifier's scores."""

from collections.abc import Mapping, Sequence

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.errors import InvalidValueError, counted
from tensorlet.core.spec import Array
from tensorlet.inputs.ports import Port


class Ranking:
    def __init__(
        self, ports: Mapping[str, Port], top: int, labels: Sequence[Sequence[str]]
    ) -> None:
        """`ports` go by their columns. Of `labels`, the list with one for each class is used."""
        self._ports = {name: port for name, port in ports.items() if _holds_scores(port)}
        self._top = top
        self._labels = {len(names): np.array(_as_bytes(names), object) for names in labels[::-1]}
        if not self._ports:
            found = ", ".join(f"{name!r} ({port.type})" for name, port in ports.items())
            raise InvalidValueError(
                f"--top needs an output that holds scores, but there is {found}"
            )
        # A classify signature names its classes in a second output.
        names = (name for name, port in ports.items() if port.dtype is dtypes.string)
        self._classes = next(names, None) if set(ports) == {"classes", "scores"} else None

    def best(self, results: dict[str, Array]) -> dict[str, Array]:
        """NAME_index, NAME_score and, where there are labels, NAME_label in place of each NAME."""
        columns: dict[str, Array] = {}
        for name, array in results.items():
            if name in self._ports:
                ranked = self._ranked(name, array, results).items()
                columns |= {f"{name}_{k}": x[..., 0] if self._top == 1 else x for k, x in ranked}
            elif name != self._classes:
                columns[name] = array
        return columns

    def _ranked(self, name: str, array: Array, results: Mapping[str, Array]) -> dict[str, Array]:
        port = self._ports[name]
        shape = [len(array), *(length for length in array.shape[1:] if length != 1)]
        scores = port.real_values(array).reshape(shape + [1] * (len(shape) == 1))
        order = np.argsort(-scores.astype(np.float64), kind="stable")[..., : self._top]
        ranked = {"index": order, "score": np.take_along_axis(scores, order, -1)}
        count = scores.shape[-1]
        if self._labels and count not in self._labels:
            raise InvalidValueError(
                f"the label file has {counted(next(reversed(self._labels)), 'label')},"
                f" but {name!r} has {count} scores. Choose the outputs with --output."
            )
        if self._labels:
            ranked["label"] = self._labels[count][order]
        elif self._classes:
            names = results[self._classes].reshape(scores.shape)
            ranked["label"] = np.take_along_axis(names, order, -1)
        elif port.has_class_labels:
            ranked["label"] = np.array(_as_bytes(port.metadata.labels), object)[order]
        return ranked


def _holds_scores(port: Port) -> bool:
    is_real = port.dtype.is_floating or port.quantization is not None
    dims = (None,) if port.shape is None else port.shape[port.shape[:1] == (None,) :]
    return is_real and any(length != 1 for length in dims)


def _as_bytes(names: Sequence[str]) -> list[bytes]:
    return [name.encode(errors="replace") for name in names]

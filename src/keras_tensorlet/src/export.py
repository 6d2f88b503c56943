"""`model.export` and `keras.export.ExportArchive`, which write a SavedModel."""

from collections.abc import Callable, Iterable
from typing import Any

from keras.src import tree
from keras.src.export.export_utils import make_input_spec
from keras.src.layers import Layer
from keras.src.utils.io_utils import print_msg

import tensorlet.compat as tf
from tensorlet.core.dispatch import unwrapped
from tensorlet.core.errors import InvalidValueError

_COLLECTIONS = "variables", "trainable_variables", "non_trainable_variables"


class SavedModelExportArchive:
    def __init__(self) -> None:
        self._root = tf.Module()
        self._root.tracked = []
        self._endpoints: dict[str, Any] = {}
        self.variables: list[Any] = []
        self.trainable_variables: list[Any] = []
        self.non_trainable_variables: list[Any] = []

    def track(self, resource: Any) -> None:
        if isinstance(resource, Layer):
            if not resource.built:
                raise InvalidValueError(
                    "The layer has not yet been built, so it cannot be exported."
                )
            for name in _COLLECTIONS:
                getattr(self, name).extend(map(unwrapped, getattr(resource, name)))
        self._root.tracked.append(resource)

    def add_endpoint(self, name: str, fn: Callable[..., Any], input_signature: Any = None) -> Any:
        if name in self._endpoints:
            raise InvalidValueError(f"Endpoint name '{name}' is already taken.")
        if input_signature is not None:
            fn = tf.function(fn, tree.map_structure(_as_spec, input_signature))
        elif not getattr(fn, "concrete_functions", None):
            raise InvalidValueError(
                f"the endpoint {name!r} needs an input_signature, or a tf.function that has been"
                " called"
            )
        self._endpoints[name] = fn
        return fn

    def track_and_add_endpoint(self, name: str, resource: Any, input_signature: Any) -> Any:
        self.track(resource)
        return self.add_endpoint(name, resource.__call__, input_signature)

    def add_variable_collection(self, name: str, variables: Iterable[Any]) -> None:
        vars(self._root)[name] = list(map(unwrapped, variables))

    def write_out(self, filepath: Any, options: Any = None, verbose: Any = True) -> None:
        if not self._endpoints:
            raise InvalidValueError("No endpoints have been set yet. Call add_endpoint().")
        vars(self._root).update(self._endpoints, **{x: getattr(self, x) for x in _COLLECTIONS})
        signatures = {name: fn.concrete_functions[0] for name, fn in self._endpoints.items()}
        signatures.setdefault("serving_default", next(iter(signatures.values())))
        tf.saved_model.save(self._root, filepath, signatures)
        if verbose:
            print_msg(
                f"Saved artifact at '{filepath}'. Its endpoints: {', '.join(self._endpoints)}"
            )


def _as_spec(item: Any) -> Any:
    if hasattr(item, "is_compatible_with"):
        return item
    spec = make_input_spec(item)
    return tf.TensorSpec(spec.shape, spec.dtype, spec.name)

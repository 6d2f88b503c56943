"""The base class that Keras puts under every layer."""

import functools
from typing import Any

from tensorlet.core import dispatch
from tensorlet.models.objects.tensors import as_tensorflow


class BackendLayer:
    def __init__(self) -> None:
        build = vars(self)["build"]

        # A layer is often built in a trace, and the tensors that it keeps must outlive that.
        @functools.wraps(build)
        def build_eagerly(*args: Any, **kwargs: Any) -> Any:
            device = dispatch.state.device
            with dispatch.isolated(None), dispatch.placed(device):
                return build(*args, **kwargs)

        vars(self)["build"] = build_eagerly

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Layers written for TensorFlow call `x.get_shape()` and the like on their tensors."""
        call = super().__call__  # type: ignore[misc]
        return as_tensorflow(call(*as_tensorflow(args), **as_tensorflow(kwargs)))

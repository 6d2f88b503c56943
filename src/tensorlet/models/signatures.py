"""What a model takes and gives."""

from collections.abc import Mapping
from dataclasses import field
from typing import Literal

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import TensorShape

DEFAULT_SIGNATURE = "serving_default"


@dataclass(frozen=True)
class TensorSpec:
    """The name, dtype and shape of one of a model's inputs or outputs."""

    name: str
    dtype: DType
    shape: TensorShape
    layout: Literal["dense", "sparse", "ragged", "composite"] = field(default="dense", repr=False)
    """Any but a dense tensor is passed as a tuple of its components."""
    components: tuple[str, ...] = field(default=(), repr=False, compare=False)
    """The graph's tensors that hold it. By default, the one called `name`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", TensorShape(self.shape))
        object.__setattr__(self, "components", self.components or (self.name,))


@dataclass(frozen=True)
class Signature:
    """One way to call a model: its inputs and outputs by key."""

    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]
    method_name: str = ""

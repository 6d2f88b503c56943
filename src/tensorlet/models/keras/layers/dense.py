"""Products with a matrix of weights, and look-ups in one."""

from typing import Any

from tensorlet import linalg, math
from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.everyday.support import lengths
from tensorlet.models.keras.building import add_activation
from tensorlet.models.keras.layer import Layer, layer
from tensorlet.ops.gradient_support import cast


def project(x: Any, matrix: Any) -> Any:
    """Multiplies along the last axis, as one product of matrices."""
    if x.rank == 2:
        return raw.MatMul(x, matrix)
    rows, columns = matrix.spec.shape
    x.spec.with_shape((*[None] * (x.rank - 1), rows))
    product = raw.MatMul(raw.Reshape(x, [-1, rows]), matrix)
    return raw.Reshape(product, [*lengths(x, "a dense layer")[:-1], columns])


class Affine(Layer):
    """A layer that ends by adding a bias and applying an activation."""

    activation: Any = None
    use_bias: bool = True

    def prepare(self) -> None:
        super().prepare()
        self.activate = add_activation(self, "activation")

    def kernels(self) -> list[str]:
        return ["kernel"]

    def trainable_weights(self) -> list[str]:
        return [*self.kernels(), *["bias"] * self.use_bias]

    def with_bias(self, y: Any) -> Any:
        return y + self.weight("bias", [y.spec.dim(-1)]) if self.use_bias else y


@layer("Dense")
class Dense(Affine):
    units: int
    keeps_mask = True

    def call(self, x: Any) -> Any:
        kernel = self.weight("kernel", [x.spec.dim(-1), self.units])
        return self.activate(self.with_bias(project(cast(x, self.dtype), kernel)))


@layer("TernaryDense")
class TernaryDense(Dense):
    threshold: Any = None

    def call(self, x: Any) -> Any:
        kernel = self.weight("kernel", [x.spec.dim(-1), self.units])
        typical = math.reduce_mean(abs(kernel))
        threshold = typical / 2 if self.threshold is None else self.threshold
        signs = raw.Sign(kernel) * cast(abs(kernel) > threshold, self.dtype)
        y = project(x, kernel + raw.StopGradient(signs - kernel))
        return self.activate(self.with_bias(y * typical if self.threshold is None else y))


@layer("EinsumDense")
class EinsumDense(Affine):
    equation: str
    bias_axes: Any = None
    ignored = ("output_shape",)

    def prepare(self) -> None:
        super().prepare()
        self.use_bias = self.bias_axes is not None

    def call(self, x: Any) -> Any:
        y = linalg.einsum(self.equation, cast(x, self.dtype), self.weight("kernel"))
        return self.activate(y + self.weight("bias") if self.use_bias else y)


@layer("MaxoutDense")
class MaxoutDense(Affine):
    ignored = ("units", "nb_feature")

    def call(self, x: Any) -> Any:
        y = linalg.einsum("bi,fio->bfo", x, self.weight("kernel"))
        return raw.Max(y + self.weight("bias") if self.use_bias else y, 1)


@layer("Highway")
class Highway(Affine):
    ignored = ("transform_bias",)

    def trainable_weights(self) -> list[str]:
        return ["kernel", "gate_kernel", *["bias", "gate_bias"] * self.use_bias]

    def call(self, x: Any) -> Any:
        gate = project(x, self.weight("gate_kernel"))
        gate = raw.Sigmoid(gate + self.weight("gate_bias") if self.use_bias else gate)
        y = self.activate(self.with_bias(project(x, self.weight("kernel"))))
        return gate * y + (1 - gate) * x


@layer("Embedding")
class Embedding(Layer):
    input_dim: int
    output_dim: int
    mask_zero: bool = False
    ignored = ("sparse", "use_one_hot_matmul")
    casts_inputs = False

    def prepare(self) -> None:
        # Keras 1 and early Keras 2 give the dtype of the input here.
        if not self.dtype.is_floating:
            self.dtype = dtypes.float32

    def trainable_weights(self) -> list[str]:
        return ["embeddings"]

    def call(self, x: Any) -> Any:
        if x.dtype is dtypes.string:
            raise InvalidArgumentError("it takes indices, not strings")
        indices = x if x.dtype is dtypes.int64 else cast(x, dtypes.int32)
        table = self.weight("embeddings", [self.input_dim, self.output_dim])
        mask = raw.NotEqual(x, 0) if self.mask_zero else None
        if self.translation.masks.get(x) in self.translation.masks.of_ragged:
            mask = self.translation.masks.get(x)
        return self.translation.with_mask(raw.GatherV2(table, indices, 0), mask)


@layer("ReversibleEmbedding")
class ReversibleEmbedding(Embedding):
    tie_weights: bool = True
    reverse_dtype: Any = None
    logit_soft_cap: Any = None

    def trainable_weights(self) -> list[str]:
        return ["embeddings", *["reverse_embeddings"] * (not self.tie_weights)]

    def call(self, x: Any, reverse: bool = False) -> Any:
        if not reverse:
            return super().call(x)
        dtype = dtypes.as_dtype(self.reverse_dtype or self.dtype)
        if self.tie_weights:
            kernel = raw.Transpose(self.weight("embeddings", dtype=dtype), [1, 0])
        else:
            kernel = self.weight("reverse_embeddings", dtype=dtype)
        logits, cap = project(cast(x, dtype), kernel), self.logit_soft_cap
        return logits if cap is None else raw.Tanh(logits / cap) * cap

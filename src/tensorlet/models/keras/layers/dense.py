"""Products with a matrix of weights, and look-ups in one."""

import re
from functools import partial
from typing import Any

from tensorlet import linalg, math
from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.everyday import creation
from tensorlet.everyday.support import lengths
from tensorlet.models.keras.building import add_activation
from tensorlet.models.keras.layer import Layer, layer
from tensorlet.models.keras.quantization import Quantizable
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


class Projection(Affine, Quantizable):
    def fixed_weights(self) -> list[str]:
        return self.scales_of("kernel")


@layer("Dense")
class Dense(Projection):
    units: int
    keeps_mask = True

    def call(self, x: Any) -> Any:
        x, shape = cast(x, self.dtype), [x.spec.dim(-1), self.units]
        if self.quantization:
            return self.activate(self.with_bias(self.contracted(x, project, shape)))
        return self.activate(self.with_bias(project(x, self.weight("kernel", shape))))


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
class EinsumDense(Projection):
    equation: str
    bias_axes: Any = None
    output_shape: Any = None

    def prepare(self) -> None:
        super().prepare()
        self.use_bias = self.bias_axes is not None

    def call(self, x: Any) -> Any:
        x, contract = cast(x, self.dtype), partial(linalg.einsum, self.equation)
        y = (
            self._quantized(x, contract)
            if self.quantization
            else contract(x, self.weight("kernel"))
        )
        return self.activate(y + self.weight("bias") if self.use_bias else y)

    def _quantized(self, x: Any, contract: Any) -> Any:
        of_input, of_kernel, of_output = re.split(",|->", self.equation)
        before, _, after = of_input.partition("...")
        axes = {label: axis for axis, label in (*enumerate(before), *enumerate(after, -len(after)))}
        stated = [self.output_shape] if isinstance(self.output_shape, int) else self.output_shape
        sizes = dict(zip(reversed(of_output.replace("...", "")), reversed(stated)))
        sizes |= {label: x.spec.dim(axis) for label, axis in axes.items()}
        summed = (
            [axis for label, axis in axes.items() if label not in of_output],
            [axis for axis, label in enumerate(of_kernel) if label not in of_output],
        )
        ones = [sizes[label] if label in axes and label in of_output else 1 for label in of_kernel]
        shape = [sizes[label] for label in of_kernel]
        return self.contracted(
            x, contract, shape, summed, lambda scale: contract(scale, creation.ones(ones, x.dtype))
        )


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
class Embedding(Quantizable):
    input_dim: int
    output_dim: int
    mask_zero: bool = False
    ignored = ("sparse", "use_one_hot_matmul")
    casts_inputs = False

    def prepare(self) -> None:
        super().prepare()
        # Keras 1 and early Keras 2 give the dtype of the input here.
        if not self.dtype.is_floating:
            self.dtype = dtypes.float32

    def trainable_weights(self) -> list[str]:
        return ["embeddings"]

    def fixed_weights(self) -> list[str]:
        return self.scales_of("embeddings")

    def call(self, x: Any) -> Any:
        if x.dtype is dtypes.string:
            raise InvalidArgumentError("it takes indices, not strings")
        indices = x if x.dtype is dtypes.int64 else cast(x, dtypes.int32)
        mask = raw.NotEqual(x, 0) if self.mask_zero else None
        if self.translation.masks.get(x) in self.translation.masks.of_ragged:
            mask = self.translation.masks.get(x)
        return self.translation.with_mask(self._rows(indices), mask)

    def _rows(self, indices: Any) -> Any:
        def rows_of(table: Any) -> Any:
            return raw.GatherV2(table, indices, 0)

        shape = [self.input_dim, self.output_dim]
        if not self.quantization:
            return rows_of(self.weight("embeddings", shape))
        codes = rows_of(self.integers("embeddings", shape, 1))
        if self.is_grouped:
            return self.by_groups("embeddings", codes, -1, rows_of)
        scale = rows_of(self.weight("embeddings_scale", [self.input_dim]))
        return cast(codes, self.dtype) / raw.ExpandDims(scale, -1)


@layer("ReversibleEmbedding")
class ReversibleEmbedding(Embedding):
    tie_weights: bool = True
    reverse_dtype: Any = None
    logit_soft_cap: Any = None

    def trainable_weights(self) -> list[str]:
        is_untied = not (self.tie_weights or self.quantization)
        return ["embeddings", *["reverse_embeddings"] * is_untied]

    def fixed_weights(self) -> list[str]:
        if self.tie_weights or not self.quantization:
            return super().fixed_weights()
        reverse = ["reverse_embeddings", *self.scales_of("reverse_embeddings")[:2]]
        return [*super().fixed_weights(), *reverse]

    def call(self, x: Any, reverse: bool = False) -> Any:
        if not reverse:
            return super().call(x)
        dtype = dtypes.as_dtype(self.reverse_dtype or self.dtype)
        x, cap = cast(x, dtype), self.logit_soft_cap
        if self.quantization:
            logits = self._quantized_logits(x)
        elif self.tie_weights:
            logits = project(x, raw.Transpose(self.weight("embeddings", dtype=dtype), [1, 0]))
        else:
            logits = project(x, self.weight("reverse_embeddings", dtype=dtype))
        return logits if cap is None else raw.Tanh(logits / cap) * cap

    def _quantized_logits(self, x: Any) -> Any:
        name, axis = ("embeddings", 1) if self.tie_weights else ("reverse_embeddings", 0)
        shape = [self.input_dim, self.output_dim][:: 1 if self.tie_weights else -1]
        kernel = self.integers(name, shape, axis)
        kernel = self.by_groups(name, kernel, axis) if self.is_grouped else kernel
        kernel = raw.Transpose(kernel, [1, 0]) if self.tie_weights else kernel
        by_default = self.quantization == "int8" or self.writer.release < (3, 14)
        whole, divisor = self.quantized_inputs(x, [-1], by_default)
        logits = cast(project(cast(whole, kernel.dtype), kernel), x.dtype)
        if not self.is_grouped:
            scale = self.weight(f"{name}_scale", dtype=x.dtype)
            divisor = scale if divisor is None else divisor * scale
        return logits if divisor is None else logits / divisor

"""Attention: by one product, additive, and with several heads."""

from collections.abc import Sequence
from functools import reduce
from string import ascii_lowercase
from typing import Any

from tensorlet import linalg
from tensorlet.core import dtypes, nest
from tensorlet.core.dispatch import raw
from tensorlet.everyday.support import lengths, product
from tensorlet.models.keras.layer import Layer, layer
from tensorlet.models.keras.layers.dense import Projection, project
from tensorlet.models.keras.layers.elementwise import masked_softmax
from tensorlet.ops.gradient_support import cast, dim_of


def _distances(queries: Any, keys: Any) -> Any:
    """How many steps each key lies before each query."""
    return raw.ExpandDims(raw.Range(0, queries, 1), 1) - raw.Range(0, keys, 1)


def _all_of(masks: Sequence[Any]) -> Any:
    present = [cast(mask, dtypes.bool) for mask in masks if mask is not None]
    return reduce(raw.LogicalAnd, present) if present else None


def _expanded(mask: Any, axis: int) -> Any:
    return None if mask is None else raw.ExpandDims(mask, axis)


@layer("Attention")
class Attention(Layer):
    use_scale: bool
    """It has no default, which tells this class from the many custom ones of the same name."""
    score_mode: str = "dot"
    causal: bool = False

    def trainable_weights(self) -> list[str]:
        return ["scale"] * self.use_scale + ["concat_score_weight"] * (self.score_mode == "concat")

    def scores(self, query: Any, key: Any) -> Any:
        self.require_choice("score_mode", "dot", "concat")
        scale = self.weight("scale") if self.use_scale else 1
        if self.score_mode == "dot":
            return linalg.matmul(query, key, transpose_b=True) * scale
        pairs = raw.Tanh(scale * (raw.ExpandDims(query, -2) + raw.ExpandDims(key, -3)))
        return self.weight("concat_score_weight") * raw.Sum(pairs, -1)

    def call(
        self,
        inputs: Any,
        mask: Any = None,
        return_attention_scores: bool = False,
        use_causal_mask: bool = False,
    ) -> Any:
        query, value, key = (*inputs, inputs[1])[:3]
        query_mask, value_mask = mask[:2] if mask else (None, None)
        allowed = [_expanded(value_mask, -2)]
        if self.causal or use_causal_mask:
            allowed.append(_distances(dim_of(query, -2), dim_of(key, -2)) >= 0)
        scores, zeroes_masked = self.scores(query, key), self.writer.release >= (3, 16)
        shares = masked_softmax(scores, _all_of(allowed), -1, zeroes_masked=zeroes_masked)
        shares = self.dropped(shares, self.config.get("dropout"))
        y = linalg.matmul(shares, value)
        if query_mask is not None:
            y = raw.SelectV2(_expanded(cast(query_mask, dtypes.bool), -1), y, 0)
        y = self.translation.with_mask(y, query_mask)
        return [y, shares] if return_attention_scores else y


@layer("AdditiveAttention")
class AdditiveAttention(Attention):
    def scores(self, query: Any, key: Any) -> Any:
        pairs = raw.Tanh(raw.ExpandDims(query, -2) + raw.ExpandDims(key, -3))
        return raw.Sum(self.weight("scale") * pairs if self.use_scale else pairs, -1)


class _Projection(Projection):
    """Replaces the last axes of its input with the last ones of its kernel."""

    def call(self, x: Any, outer: Any, summed: int = 1) -> Any:
        """`outer` are the new lengths, which only a quantised kernel does not show itself."""
        leading = lengths(x, "attention")[:-summed]
        if self.quantization:
            shape = [*x.spec.shape[-summed:], *outer]
            axes = range(-summed, 0), range(summed)
            y = self.contracted(
                x,
                lambda x, kernel: _contract(x, kernel, summed, leading),
                shape,
                axes,
                lambda scale: raw.Reshape(scale, [*leading, *[1] * len(outer)]),
            )
            return y + self.weight("bias", outer) if self.use_bias else y
        kernel = self.weight("kernel")
        bias = self.weight("bias", kernel.spec.shape[summed:]) if self.use_bias else None
        return _contract(x, kernel, summed, leading, bias)


def _contract(x: Any, kernel: Any, summed: int, leading: list[Any], bias: Any = None) -> Any:
    inner, outer = kernel.spec.shape[:summed], kernel.spec.shape[summed:]
    x.spec.with_shape((*[None] * len(leading), *inner))
    rows = raw.Reshape(x, [-1, product(inner)])
    y = project(rows, raw.Reshape(kernel, [product(inner), product(outer)]))
    return raw.Reshape(y if bias is None else y + raw.Reshape(bias, [-1]), [*leading, *outer])


@layer("MultiHeadAttention", "GroupedQueryAttention")
class MultiHeadAttention(Layer):
    use_bias: bool = True
    use_gate: bool = False
    attention_axes: Any = None
    sliding_window: Any = None
    always_stored = ("key_dim", "head_dim")
    # The kernels' shapes give the sizes.
    ignored = (
        *("num_heads", "key_dim", "value_dim", "output_shape", "head_dim", "num_query_heads"),
        *("num_key_value_heads", "query_shape", "key_shape", "value_shape"),
        *("flash_attention", "robust_masking"),
    )

    def prepare(self) -> None:
        for role in "query", "key", *["gate"] * self.use_gate, "value", "output":
            name = "attention_output" if role == "output" else role
            config = {"name": name, "use_bias": self.use_bias, "dtype": self.config.get("dtype")}
            path = f"{self.path}/{name}"
            self.children[f"{role}_dense"] = _Projection(self.translation, "Dense", config, path)

    def call(
        self,
        query: Any,
        value: Any,
        key: Any = None,
        query_mask: Any = None,
        value_mask: Any = None,
        key_mask: Any = None,
        attention_mask: Any = None,
        return_attention_scores: bool = False,
        use_causal_mask: bool = False,
    ) -> Any:
        key = value if key is None else key
        masks = self.translation.masks
        own_mask = masks.get(query)
        query_mask, value_mask, key_mask = (
            masks.get(x) if given is None and self.writer.release >= (2, 10) else given
            for x, given in ((query, query_mask), (value, value_mask), (key, key_mask))
        )
        if self.class_name == "MultiHeadAttention" and self.writer.release >= (3, 8):
            # It takes the masks off its arguments, so the layers that get them later see none.
            query_mask = own_mask
            for x in query, value, key:
                masks.set(x, None)
        allowed = [_expanded(query_mask, -1), _expanded(value_mask, -2), _expanded(key_mask, -2)]
        if use_causal_mask or self.sliding_window is not None:
            distances = raw.ExpandDims(_distances(dim_of(query, 1), dim_of(value, 1)), 0)
            if use_causal_mask:
                allowed.append(distances >= 0)
            if self.sliding_window is not None:
                allowed.append(abs(distances) < self.sliding_window)
        if attention_mask is not None:
            allowed.append(self.translation.graph.convert(attention_mask))

        dense, sizes = self.children, self._sizes(query)
        heads, shares = self._attend(
            dense["query_dense"](query, sizes["query"]),
            dense["key_dense"](key, sizes["key"]),
            dense["value_dense"](value, sizes["value"]),
            _all_of(allowed),
            return_attention_scores,
        )
        if self.use_gate:
            heads *= raw.Sigmoid(dense["gate_dense"](query, sizes["gate"]))
        y = dense["output_dense"](heads, sizes["output"], summed=2)
        masks.set(y, own_mask if self.writer.release >= (2, 10) else None)
        return [y, shares] if return_attention_scores else y

    def _sizes(self, query: Any) -> dict[str, Any]:
        """The last lengths of each projection's result, as far as the config gives them."""
        stored = self.config.get
        heads = stored("num_heads") or stored("num_query_heads")
        shared = stored("num_key_value_heads") or heads
        size = stored("key_dim") or stored("head_dim")
        value_size = stored("value_dim") or size
        return {
            "query": [heads, size],
            "key": [shared, size],
            "value": [shared, value_size],
            "gate": [heads, value_size],
            "output": nest.flatten(stored("output_shape") or query.spec.dim(-1)),
        }

    def _attend(self, query: Any, key: Any, value: Any, mask: Any, gives_shares: bool) -> Any:
        """The three have the shape (batch, ..., heads, size)."""
        rank = query.rank
        given = self.attention_axes
        axes = range(1, rank - 2) if given is None else [given] if type(given) is int else given
        axes = [axis if axis >= 0 else rank - 1 + axis for axis in axes]
        key, value = (_for_each_head(x, query.spec.dim(-2)) for x in (key, value))
        query *= query.spec.dim(-1) ** -0.5

        target = ascii_lowercase[:rank]
        source = "".join(x.upper() if axis in axes else x for axis, x in enumerate(target))
        shared = "".join(x for x in source[:-1] if x.islower())
        pairs = shared + "".join(side[axis] for side in (target, source) for axis in axes)
        logits = linalg.einsum(f"{target},{source}->{pairs}", query, key)
        while mask is not None and mask.rank < logits.rank:
            mask = raw.ExpandDims(mask, max(0, mask.rank - 2 * len(axes)))
        # Keras 3 has a fused path, on which a masked query takes equal shares instead of none.
        is_fused = not (gives_shares or self.config.get("dropout") or rank != 4)
        zeroes_masked = self.writer.zeroes_masked_shares and not is_fused
        shares = masked_softmax(
            logits, mask, list(range(-len(axes), 0)), zeroes_masked=zeroes_masked
        )
        kept = self.dropped(shares, self.config.get("dropout"))
        return linalg.einsum(f"{pairs},{source}->{target}", kept, value), shares


def _for_each_head(x: Any, heads: int) -> Any:
    """Repeats the keys or values that several query heads share."""
    own = x.spec.dim(-2)
    if own == heads:
        return x
    return raw.GatherV2(x, [head // (heads // own) for head in range(heads)], x.rank - 2)

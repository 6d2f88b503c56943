"""Scaled dot-product attention."""

from typing import Any

import tensorlet as tl
from keras_tensorlet.src.ops import numpy as knp
from keras_tensorlet.src.ops.tensors import cast, promote, shape, widened
from tensorlet.core.errors import InvalidValueError

_MASKED_SHARE = -0.7
"""Of the largest float: a masked logit, which still has room for a subtraction."""


def dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    scale: Any = None,
    is_causal: bool = False,
    flash_attention: bool | None = None,
    attn_logits_soft_cap: float | None = None,
) -> Any:
    """Inputs are [batch, time, heads, depth]. The compiler tiles it whatever `flash_attention`."""
    query, key, value = promote(query, key, value, floating=True)
    if {query.ndim, key.ndim, value.ndim} != {4}:
        raise InvalidValueError(
            "`dot_product_attention` only supports 4D inputs. "
            f"Received: query={query.spec}, key={key.spec}, value={value.spec}"
        )
    if query.shape[2] != key.shape[2]:
        key, value = (knp.repeat(x, shape(query)[2] // shape(x)[2], 2) for x in (key, value))
    logits = tl.einsum("btnh,bsnh->bnts", widened(query), widened(key))
    logits *= cast(shape(key)[-1] ** -0.5 if scale is None else scale, logits.dtype)
    if bias is not None:
        logits += cast(bias, logits.dtype)
    if attn_logits_soft_cap is not None:
        logits = tl.tanh(logits / attn_logits_soft_cap) * attn_logits_soft_cap
    if is_causal:
        earlier = knp.tri(shape(query)[1], shape(key)[1], dtype="bool")
        mask = earlier if mask is None else knp.logical_and(mask, earlier)
    if mask is not None:
        logits = tl.where(cast(mask, "bool"), logits, _MASKED_SHARE * float(logits.dtype.max))
    return tl.einsum("bnts,bsnh->btnh", cast(tl.nn.softmax(logits), value.dtype), value)

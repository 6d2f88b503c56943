import pytest

import tensorlet as tl

CASES = {
    "function": (lambda x, n: tl.multiply(x, [n, n]), [3, 4]),
    "list first": (lambda x, n: tl.multiply([n, n], x), [3, 4]),
    "operator": (lambda x, n: [n, 0.5] * x, [3, 1]),
    "nested": (lambda x, n: x * [[n, n], [n, 3]], [[3, 4], [3, 6]]),
    "list argument": (lambda x, n: tl.concat([[n], x], 0), [2, 1.5, 2]),
    "conversion": (lambda x, n: tl.convert_to_tensor([n, x[0]], tl.float32), [2, 1.5]),
}


@pytest.mark.parametrize("wrap", [lambda function: function, tl.function], ids=["eager", "traced"])
@pytest.mark.parametrize(("function", "expected"), CASES.values(), ids=CASES)
def test_tensors_in_a_list_are_cast_to_the_dtype_that_is_wanted(function, expected, wrap):
    for _ in range(2):  # The second call is bound from a cache.
        result = wrap(function)(tl.constant([1.5, 2.0]), tl.constant(2))
        assert (result.dtype, result.numpy().tolist()) == (tl.float32, expected)


@pytest.mark.parametrize(
    "function", [lambda x, n: x * [x[0], n], lambda x, n: tl.convert_to_tensor([[n], [x[0]]])]
)
def test_nothing_is_cast_if_the_first_tensor_has_that_dtype(function):
    with pytest.raises(TypeError, match="int32"):
        function(tl.constant([1.5, 2.0]), tl.constant(2))

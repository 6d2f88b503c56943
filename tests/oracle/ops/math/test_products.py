import itertools

import pytest

BOTH = (False, True)
EQUATIONS = [
    ("ab,bc->ac", (2, 3), (3, 4)),
    ("ab,bc->ac", (2, 1), (3, 4)),
    ("ab,bc->ca", (2, 0), (0, 4)),
    ("...ab,...bc->...ac", (5, 1, 2, 3), (4, 3, 2)),
    ("a...,...a->...", (2, 1, 3), (4, 1, 2)),
    ("aab,cd->bb", (2, 2, 3), (2, 2)),
    (",->", (), ()),
    ("ii->", (3, 3)),
    ("ii->", (2, 3)),
    ("i->ii", (3,)),
    ("...i->i", (2, 3)),
    ("...i->i", (3,)),
    ("i->...i", (3,)),
    ("ij", (2, 3)),
    ("ijk->ij", (2, 3)),
    ("a,b->ab", (2,)),
]


def test_matrix_products(agrees, numbers):
    kinds = ("bfloat16", "float32", "complex64", "int32")
    for dtype, left, right in itertools.product(kinds, BOTH, BOTH):
        a, b = numbers(2, 1, 3, 3, dtype=dtype), numbers(4, 3, 3, dtype=dtype)
        agrees("MatMul", a[0, 0], b[0], transpose_a=left, transpose_b=right)
        agrees("BatchMatMul", a[:, 0], b[:2], adj_x=left, adj_y=right)
        agrees("BatchMatMulV2", a, b, adj_x=left, adj_y=right)
        agrees("BatchMatMulV2", a, b[0], adj_x=left, adj_y=right)
    for op_type in ("MatMul", "BatchMatMul", "BatchMatMulV2"):
        for a, b in [((2, 0), (0, 3)), ((2, 3), (2, 3)), ((3,), (3, 2)), ((1, 2, 2), (2, 2, 2))]:
            agrees(op_type, numbers(*a), numbers(*b))
    small = numbers(2, 3, 3, dtype="int8", low=-40, high=40)
    agrees("BatchMatMulV3", small, small, Tout="int32")
    agrees("SparseMatMul", numbers(3, 2, dtype="bfloat16"), numbers(4, 2, dtype="float32").T)
    for shape in [(3,), (2, 3), (0, 3)]:
        agrees("Cross", numbers(*shape), numbers(*shape))


def test_einsum(agrees, numbers):
    for (equation, *shapes), dtype in itertools.product(EQUATIONS, ("complex64", "int32")):
        agrees("Einsum", [numbers(*shape, dtype=dtype) for shape in shapes], equation=equation)


@pytest.mark.parametrize(("rank", "suffix"), [(1, ""), (2, "2D"), (3, "3D")])
def test_fourier(rank, suffix, agrees, numbers):
    for shape in [(2, 3, 4, 6), (5, 4, 5), (0, 4, 4, 4), (6,)]:
        for stem in ("FFT", "IFFT"):
            agrees(stem + suffix, numbers(*shape, dtype="complex64"))
        for lengths in ([3, 4, 5], [2, 3, 4], [3, 4, 8], [1, 1, 1]):
            agrees("RFFT" + suffix, numbers(*shape), lengths[-rank:], Tcomplex="complex128")
            agrees("IRFFT" + suffix, numbers(*shape, dtype="complex64"), lengths[-rank:])

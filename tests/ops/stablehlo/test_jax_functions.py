"""What JAX's own library lowers to: elementwise ops, composites, custom calls and effects."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import special
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import tensorlet as tl
from tests.support.jax_modules import assert_like_jax, export, runner

X = np.random.default_rng(0).normal(size=(3, 4, 4)).astype(np.float32)
MESH = jax.make_mesh((1,), ("d",), axis_types=(AxisType.Auto,))
SPLIT = PartitionSpec("d")


def whole(x):
    return (x * 3).astype(np.int32)


def definite(x):
    return x @ x.mT + jnp.eye(4)


def key(x, **options):
    return jax.random.key(whole(x)[0, 0, 1], **options)


FUNCTIONS = {
    "special": lambda x: (special.erf(x), special.erfc(x), jnp.arcsinh(x), jnp.cbrt(x), 2**x),
    "rounding": lambda x: (jnp.round(x), lax.round(whole(x) / 2), lax.reduce_precision(x, 3, 2)),
    "saturation": lambda x: ((x * 1e10).astype("i"), (x * 99).astype("B"), (x / 0 * 0).astype("i")),
    "integer division": lambda x: (lax.div(whole(x), whole(x.mT)), lax.rem(whole(x), whole(x.mT))),
    "bits": lambda x: (lax.clz(whole(x)), lax.population_count(whole(x)), x.view("B")),
    "shifts": lambda x: (whole(x) << whole(x * 9), lax.shift_right_logical(whole(x), whole(x * 9))),
    "narrow dtypes": lambda x: (x.astype(jnp.float8_e4m3fn).astype("f"), x.astype(jnp.bfloat16)),
    "complex": lambda x: ((x + 1j * x.mT) ** 2, jnp.exp(x + 1j), jnp.sign(x + 1j)),
    "fourier": lambda x: (jnp.fft.fft2(x), jnp.fft.irfft(jnp.fft.rfft(x), 5)),
    "running": lambda x: (x.cumsum(0), x.cumprod(2)),
    "top-k": lambda x: (lax.top_k(x, 2), lax.approx_min_k(x, 2, 1)),
    "threefry": lambda x: jax.random.uniform(key(x), x.shape),
    "bit generator": lambda x: jax.random.bits(key(x, impl="rbg"), x.shape),
    "lu": lambda x: (jnp.linalg.solve(definite(x), x), lax.linalg.lu(x)[:2]),
    "cholesky and qr": lambda x: (jnp.linalg.cholesky(definite(x)), jnp.linalg.qr(x)),
    "spectra": lambda x: (jnp.linalg.eigvalsh(definite(x)), jnp.linalg.svdvals(x)),
    "segments": lambda x: jax.ops.segment_sum(x.reshape(-1, 4), whole(x)[..., 0].ravel(), 3),
    "sharding": lambda x: lax.with_sharding_constraint(x * 2, NamedSharding(MESH, SPLIT)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_agrees_with_jax(name):
    function = FUNCTIONS[name]
    run = runner(export(function, [X], ["b, ..."]), engine="reference")
    assert_like_jax(run(X), jax.jit(function)(X), 1e-4)


def test_a_composite_runs_as_its_decomposition():
    scale = lax.composite(lambda x, *, factor: x * factor, name="my.scale")
    assert_like_jax(runner(export(lambda x: scale(x, factor=3), [X]))(X), X * 3)


def test_a_shard_map_over_one_device_runs():
    summed = jax.shard_map(
        lambda x: lax.psum(x * 2, "d"), mesh=MESH, in_specs=SPLIT, out_specs=PartitionSpec()
    )
    assert_like_jax(runner(export(summed, [X]))(X), X * 2)


@pytest.mark.parametrize(
    ("platforms", "expected"), [(["cuda", "cpu"], np.sin), (["tpu"], np.cos)], ids=str
)
def test_the_branch_for_the_cpu_is_taken_if_there_is_one(platforms, expected):
    def function(x):
        def step(_, row):
            return None, lax.platform_dependent(row, cpu=jnp.sin, default=jnp.cos)

        return lax.scan(step, None, x)[1]

    assert_like_jax(runner(export(function, [X], platforms=platforms))(X), expected(X))


@pytest.mark.parametrize("engine", ["reference", "compiled"])
def test_a_shape_that_breaks_a_constraint_gives_the_message_of_jax(engine):
    run = runner(export(lambda x: x.reshape(2, -1), [X[0, 0]], ["2 * n"]), engine=engine)
    assert run(np.ones(6, "f"))[0].shape == (2, 3)
    with pytest.raises(tl.errors.InvalidArgumentError, match="Division had remainder"):
        run(np.ones(5, "f"))


def test_a_call_that_needs_a_gpu_says_so():
    exported = export(jnp.linalg.cholesky, [X], platforms=["cuda"])
    with pytest.raises(tl.errors.UnimplementedError, match="export for the CPU too"):
        runner(exported)(X)

from tensorlet import raw_ops as raw
from tensorlet.executable.dump import dump
from tests.support.engines import normal, plan_of


def test_a_dump_shows_recipes_kernels_and_what_is_left_to_numpy():
    plan = plan_of(lambda x: raw.Atan2(raw.Relu(x @ normal(64, 64)), 1.0), normal(4, 64))
    lines = [line.strip() for line in dump(plan.executable).splitlines()]
    assert lines[1:4] == [
        "w0 = constant float32[64,64]",
        "w1 = constant float32[]",
        "w2 = PackMatrices(w0)",
    ]
    assert "%1 = region(%0) with w2" in lines
    assert any(
        line.startswith("0: MatMul+Relu -> float32[4,64]") and "Gemm" in line for line in lines
    )
    assert lines[-2].startswith("%3 = Atan2(%1, w1) on NumPy, 'Atan2': the compiler has no kernel")

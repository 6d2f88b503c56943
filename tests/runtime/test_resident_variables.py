import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.runtime.devices import CPU
from tests.support.devices import DEVICE, downloads, uploads, xla_calls
from tests.support.engines import normal
from tests.support.ops import assert_close

DIGITS = Path(__file__).parents[2] / "examples" / "digits"
OPTIMIZERS = {
    "sgd": lambda: tl.optimizers.SGD(0.1),
    "nesterov": lambda: tl.optimizers.SGD(0.1, 0.9, nesterov=True),
    "adam": lambda: tl.optimizers.Adam(0.1),
}


def weighty(transfers):
    return [value for (value,) in transfers if value.size > 16]


@pytest.mark.parametrize("traces", [True, False])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_training_keeps_weights_and_slots_on_the_device(name, traces):
    def trainer(device):
        with tl.device(device):
            table, dense = tl.Variable(normal(40, 8)), tl.Variable(normal(8, 30))
        optimizer, rows = OPTIMIZERS[name](), tl.constant([3, 7, 3, 0]).to(device)

        def step():
            with tl.GradientTape() as tape:
                loss = tl.reduce_mean(tl.square(tl.gather(table, rows) @ dense - 1))
            optimizer.apply_gradients(zip(tape.gradient(loss, [table, dense]), [table, dense]))

        step = tl.function(step) if traces else step
        step()
        with uploads() as moved, downloads() as fetched, xla_calls() as calls:
            step()
            step()
        assert (weighty(moved), weighty(fetched)) == ([], [])
        assert {table.backing_device, dense.backing_device} == {device}
        return table.numpy(), dense.numpy(), len(calls)

    *found, calls = trainer(DEVICE)
    *expected, _ = trainer(CPU)
    assert calls == 2 or not traces
    for got, want in zip(found, expected):
        assert_close(got, want, 1e-4)


@pytest.mark.parametrize(
    ("op", "slots", "scalars", "gradient_place"),
    [
        ("GradientDescent", 0, 1, 1),
        ("Momentum", 1, 2, 1),
        ("KerasMomentum", 1, 2, 1),
        ("AdagradV2", 1, 2, 2),
        ("Adadelta", 2, 3, 3),
        ("RMSProp", 2, 4, 4),
        ("Adam", 2, 6, 6),
        ("AdamWithAmsgrad", 3, 6, 6),
        ("AdaMax", 2, 5, 5),
    ],
)
def test_the_optimisers_ops_run_there(op, slots, scalars, gradient_place):
    start, gradient = np.abs(normal(slots + 1, 20)), normal(20)

    def applied(device):
        variables = [tl.Variable(row) for row in start]
        operands = [np.float32(0.3 + 0.1 * place) for place in range(scalars)]
        operands.insert(gradient_place, gradient)
        apply = getattr(tl.raw_ops, f"ResourceApply{op}")
        with tl.device(device):
            tl.function(lambda: apply(*(x.handle for x in variables), *operands))()
        assert {x.backing_device for x in variables} == {device}
        return np.stack([x.numpy() for x in variables])

    assert_close(applied(DEVICE), applied(CPU), 1e-5)


def test_reads_see_the_writes_before_them_wherever_those_run():
    def results(device):
        total = tl.Variable(np.arange(4, dtype=np.float32))

        @tl.function
        def mixed(x, count):
            seen = [total * 1]
            seen.append(total.assign_add(x) * 1)
            seen.append(total.scatter_update(tl.IndexedSlices(x[:1] * 9, [2], [4])) * 1)
            total.assign_sub(x)
            tl.while_loop(lambda i: i < count, lambda i: (total.assign_add(x), i + 1)[1], [0])
            return [*seen, total.assign(total * 2) * 1]

        with tl.device(device):
            runs = [mixed(np.full(4, n, np.float32), np.int32(n)) for n in (3, 0, 2)]
        return [[y.numpy().tolist() for y in run] for run in runs], total.numpy().tolist()

    assert results(DEVICE) == results(CPU)


def test_a_fault_leaves_the_writes_before_it():
    before, table, after = (tl.Variable(np.zeros(3, np.float32)) for _ in range(3))

    @tl.function
    def step(x, rows):
        before.assign_add(x)
        tl.raw_ops.CheckNumerics(x / tl.cast(rows[0], tl.float32), message="not finite")
        table.scatter_add(tl.IndexedSlices(x[:1], rows, [3]))
        after.assign_add(x)

    with tl.device(DEVICE):
        step(np.ones(3, np.float32), np.array([1], np.int32))
        for row, message in [(0, "not finite"), (3, r"\b3\b")]:
            with pytest.raises(tl.errors.InvalidArgumentError, match=message):
                step(np.ones(3, np.float32), np.array([row], np.int32))
        with pytest.raises(tl.errors.InvalidArgumentError, match="shape"):
            after.assign_add(1.0)
    assert [x.numpy().tolist() for x in (before, table, after)] == [[3] * 3, [0, 1, 0], [1] * 3]


def test_reference_variables_stay_there_and_do_not_share_what_was_fed():
    graph = tl.Graph()
    with graph.as_default():
        x = graph.placeholder(tl.float32, [1024])
        total = tl.raw_ops.VariableV2(shape=[1024], dtype=tl.float32)
        assign, add = tl.raw_ops.Assign(total, x), tl.raw_ops.AssignAdd(total, x)
    spare = np.ones(1024 + 16, np.float32)
    fed = spare[-spare.ctypes.data % 64 // 4 :][:1024]  # XLA may share memory that is aligned.
    with tl.Session(graph, device=DEVICE) as session:
        for _ in range(2):
            session.run(assign, {x: fed})
        fed[:] = 5
        with xla_calls() as calls:
            assert (session.run(add, {x: fed}) == 6).all()
        assert len(calls) == 1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_tuned_model_runs_saves_pickles_forks_and_resets(tmp_path):
    model = tl.load(DIGITS / "saved_model", device=DEVICE)
    feeds = {"image": normal(2, *model.inputs["image"].shape[1:])}

    def result(model):
        return model.run(feeds)["probabilities"]

    untuned = result(model)
    weights = list(model.variables.values())

    @tl.function
    def scale():
        with tl.device(DEVICE):
            for x in weights:
                x.assign(x * 0.9)

    scale()
    result(model)
    with uploads() as moved, downloads() as fetched:
        scale()
        tuned = result(model)
    assert (weighty(moved), [x.shape for x in weighty(fetched)]) == ([], [tuned.shape])
    assert not np.allclose(tuned, untuned, atol=1e-4)
    if not (child := os.fork()):
        status = 1
        try:
            status = int(not np.allclose(result(model), tuned, atol=1e-4))
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    model.save(tmp_path / "tuned")
    for copy in (tl.load(tmp_path / "tuned"), pickle.loads(pickle.dumps(model))):
        assert_close(result(copy), tuned, 1e-4)
    model.reset()
    assert_close(result(model), untuned, 1e-4)

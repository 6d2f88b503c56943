"""Modules, checkpoints, SavedModels and AutoGraph."""

import numpy as np
import pytest

import tensorlet as tl


def make_line(tf, slope=2.0):
    class Line(tf.Module):
        def __init__(self):
            super().__init__()
            self.slope = tf.Variable(slope)
            self.parts = {"offsets": [tf.Variable(1.0, trainable=False)]}

        @tf.function(input_signature=[tf.TensorSpec([None], tf.float32)])
        def __call__(self, x):
            return self.slope * x + self.parts["offsets"][0]

        @tf.function
        def scaled(self, x, twice=False):
            return {"y": 2 * self(x) if twice else self(x)}

    return Line()


def make_tagger(tf, folder):
    (folder / "words.txt").write_text("cat\ndog\n")
    index = tf.lookup.TextFileIndex
    words = tf.lookup.TextFileInitializer(
        str(folder / "words.txt"), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    tagger = tf.Module()
    tagger.table = tf.lookup.StaticVocabularyTable(words, 1)
    tagger.counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    tagger.counts.insert(["dog"], tf.constant([10], tf.int64))
    tagger.tag = tf.function(
        lambda words: tagger.table[words] + tagger.counts[words], [tf.TensorSpec([None], tf.string)]
    )
    return tagger


def test_a_module_finds_its_variables(tf):
    outer = tf.Module(name="outer")
    outer.lines = [make_line(tf), make_line(tf, 3.0)]
    assert [float(x) for x in outer.trainable_variables] == [2, 3] and len(outer.variables) == 4
    assert outer.submodules == tuple(outer.lines) and outer.lines[0].name == "line"


def test_a_checkpoint_restores_by_path(tf, tmp_path):
    path = tf.train.Checkpoint(net=make_line(tf, 5.0)).save(str(tmp_path / "ckpt"))
    assert path == tf.train.latest_checkpoint(str(tmp_path)) == str(tmp_path / "ckpt-1")
    key = "net/parts/offsets/0/.ATTRIBUTES/VARIABLE_VALUE"
    assert (key, []) in tf.train.list_variables(path)
    line = make_line(tf)
    tf.train.Checkpoint(net=line).restore(path).assert_consumed()
    assert line([1.0]).numpy() == [6]
    with pytest.raises(AssertionError):
        tf.train.Checkpoint(other=line).restore(path).expect_partial().assert_consumed()
    with pytest.raises(tf.errors.NotFoundError):
        tf.train.Checkpoint(net=line).restore(str(tmp_path / "missing"))


def test_a_variable_that_comes_later_is_restored(tf, tmp_path):
    path = tf.train.Checkpoint(net=make_line(tf, 5.0)).write(str(tmp_path / "ckpt"))
    net = tf.Module()
    checkpoint = tf.train.Checkpoint(net=net)
    checkpoint.read(path).expect_partial()
    net.slope = tf.Variable(0.0)
    assert net.slope.numpy() == 5


def test_a_manager_keeps_the_latest(tf, tmp_path):
    step = tf.Variable(0)
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(step=step), str(tmp_path), 2)
    for _ in range(3):
        step.assign_add(10)
        manager.save()
    assert sorted(x.name for x in tmp_path.glob("*.index")) == ["ckpt-2.index", "ckpt-3.index"]
    step.assign(0)
    again = tf.train.CheckpointManager(tf.train.Checkpoint(step=step), str(tmp_path), 2)
    assert again.restore_or_initialize() == manager.checkpoints[-1] and step.numpy() == 30


def test_training_resumes_from_a_checkpoint(tf, keras3, tmp_path):
    def make():
        model, optimizer = keras3.layers.Dense(1), keras3.optimizers.Adam(0.1)

        @tf.function
        def step(x):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum((model(x) - 1) ** 2)
            weights = model.trainable_variables
            optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
            return loss

        return tf.train.Checkpoint(model=model, optimizer=optimizer), step

    (first, step), (second, resumed), x = make(), make(), tf.ones([2, 3])
    step(x)
    path = first.save(str(tmp_path / "ckpt"))
    second.model.build(x.shape)
    second.optimizer.build(second.model.trainable_variables)
    second.restore(path)
    np.testing.assert_allclose([resumed(x), resumed(x)], [step(x), step(x)], rtol=1e-5)


def check_line(tf, folder):
    line, x = tf.saved_model.load(str(folder)), tf.constant([1.0, 2.0])
    assert line(x).numpy().tolist() == [3, 5]
    assert line.scaled(x, twice=True)["y"].numpy().tolist() == [6, 10]
    assert line.signatures["serving_default"](x=x)["output_0"].numpy().tolist() == [3, 5]
    with tf.GradientTape() as tape:
        y = line(x)
    assert tape.gradient(y, line.slope).numpy() == 3
    assert tl.load(folder).run({"x": [3.0]})["output_0"] == [7]


def save_line(tf, folder):
    line = make_line(tf)
    line.scaled(tf.ones([2]), twice=True)
    tf.saved_model.save(line, str(folder), signatures=line.__call__)


def test_saving_a_module(tf, tmp_path):
    save_line(tf, tmp_path)
    check_line(tf, tmp_path)


def save_tagger(tf, folder):
    tf.saved_model.save(make_tagger(tf, folder), str(folder / "model"))
    (folder / "words.txt").unlink()


def check_tagger(tf, folder):
    tagger = tf.saved_model.load(str(folder / "model"))
    assert tagger.tag(["dog", "emu", "cat"]).numpy().tolist() == [11, 2, 0]
    assert tl.load(folder / "model").run({"words": ["dog"]})["output_0"] == [11]


def test_saving_tables_and_assets(tf, tmp_path):
    save_tagger(tf, tmp_path)
    check_tagger(tf, tmp_path)


def test_branches_and_loops_on_tensors_are_traced(tf):
    traces = []

    def next_term(n):
        if n % 2 == 0:
            return n // 2
        return 3 * n + 1

    @tf.function
    def collatz(n, limit):
        traces.append(n)
        terms = tf.TensorArray(tf.int32, 0, dynamic_size=True)
        for index in tf.range(limit):
            if not n > 1:
                break
            n = next_term(n)
            terms = terms.write(index, n)
        while n > 1 and n < 50:
            n += 100
        return terms.stack(), n

    terms, last = collatz(tf.constant(6), tf.constant(99))
    assert terms.numpy().tolist() == [3, 10, 5, 16, 8, 4, 2, 1] and last == 1
    assert collatz(tf.constant(6), tf.constant(2))[1] == 110 and len(traces) == 1


def test_a_traced_loop_over_a_dataset(tf):
    total = tf.Variable(0, dtype=tf.int64)

    @tf.function
    def add_odd(dataset):
        count = 0
        for x in dataset:
            if x % 2 == 0:
                continue
            total.assign_add(x)
            count += 1
        return count

    assert add_odd(tf.data.Dataset.range(6)).numpy() == 3 and total.numpy() == 9
    assert add_odd.experimental_get_tracing_count() == 1


def test_a_custom_gradient(tf):
    @tf.custom_gradient
    def clipped(x):
        return 5 * x, lambda dy: tf.clip_by_value(dy, -1, 1)

    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = 3 * clipped(x)
        return tape.gradient(y, x)

    assert slope(tf.constant(2.0)).numpy() == tf.function(slope)(tf.constant(2.0)).numpy() == 1


def test_assertions(tf):
    check = tf.function(lambda x: (tf.debugging.assert_less(x, 3.0, "too large"), x)[1])
    assert check(tf.constant(1.0)) == 1
    with pytest.raises(tf.errors.InvalidArgumentError, match="too large"):
        check(tf.constant(4.0))
    with pytest.raises(ValueError):
        tf.debugging.assert_shapes([(tf.ones([2, 3]), ("n", "n"))])


def test_printing(tf, capfd):
    tf.function(lambda x: tf.print("x is", x, {"a": x[0]}) and None)(tf.range(3))
    assert "x is [0 1 2] {'a': 0}" in capfd.readouterr().err


def test_a_generator_draws_tensorflows_numbers(tf):
    generator = tf.random.Generator.from_seed(1)
    np.testing.assert_allclose(generator.normal([2]), [0.43842277, -0.53439844], rtol=1e-5)
    assert generator.state.numpy().tolist() == [513, 0, 0]


def test_a_strategy_has_one_replica(tf):
    strategy = tf.distribute.get_strategy()
    with strategy.scope():
        weight = tf.Variable(2.0)
    losses = strategy.run(lambda x: weight * x, args=(tf.ones([3]),))
    assert strategy.reduce("SUM", losses, axis=0).numpy() == 6


def test_an_optimiser_of_keras_moves_plain_variables(tf, keras3):
    weight = tf.Variable([1.0, 2.0], constraint=lambda x: tf.maximum(x, 0.75))
    optimizer = keras3.optimizers.Adam(0.5)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(weight**2)
    zero = tf.UnconnectedGradients.ZERO
    optimizer.apply_gradients([(tape.gradient(loss, weight, unconnected_gradients=zero), weight)])
    np.testing.assert_allclose(weight, [0.75, 1.5], rtol=1e-5)
    assert {weight.ref(): 1}[weight.ref()] == 1 and weight.dtype.base_dtype == tf.float32
    assert weight.scatter_nd_update([[0]], [4.0]).numpy()[0] == 4


def test_a_jacobian_for_each_example(tf):
    x = tf.constant([[1.0, 2.0], [3.0, 4.0]])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x * x[:, :1]
    assert tape.batch_jacobian(y, x).numpy().tolist() == [[[2, 0], [2, 1]], [[6, 0], [4, 3]]]


def test_a_class_that_converts_to_a_tensor(tf):
    class Three:
        pass

    tf.register_tensor_conversion_function(Three, lambda value, **_: tf.constant(3.0))
    assert tf.square(Three()).numpy() == 9 and (tf.ones([]) + Three()).numpy() == 4


def test_a_trace_creates_variables_from_other_values(tf):
    first, made = tf.Variable([1.0, 2.0]), []

    @tf.function
    def count():
        if not made:
            made.append(tf.Variable(2 * first + tf.random.uniform([2], 0, 0)))
        return made[0].assign_add([1, 1]) + 0

    assert [count().numpy().tolist() for _ in range(2)] == [[3, 5], [4, 6]]
    assert count.experimental_get_tracing_count() <= 2 and first.numpy().tolist() == [1, 2]

"""The ops of TensorFlow Text, Decision Forests, Addons and `tf.data` give their results."""

import pytest

from tests.support.add_ons import assert_gives, load, recorded_runs

RUNS = {
    (library, *key): runs
    for library in ("text", "forests", "addons", "datasets")
    for key, runs in recorded_runs(library).items()
}


@pytest.mark.parametrize("engine", ["reference", "compiled"])
@pytest.mark.parametrize(("library", "name", "signature"), RUNS)
def test_recorded_results(library, name, signature, engine):
    model = load(library, name, engine)
    for inputs, expected in RUNS[library, name, signature]:
        assert_gives(model, signature, inputs, expected)

import pytest
import tensorflow as tf

from tests.oracle.compare import assert_agrees
from tests.support.numbers import Numbers


@pytest.fixture
def numbers():
    return Numbers()


@pytest.fixture
def agrees():
    """`assert_agrees`, skipping dtypes that TensorFlow lacks and reporting all faults at once."""
    faults, compared = [], []

    def check(op_type, *inputs, **attrs):
        try:
            assert_agrees(op_type, *inputs, **attrs)
        except tf.errors.NotFoundError:
            return
        except (Exception, pytest.fail.Exception) as fault:
            given = [f"{x.dtype}{list(x.shape)}" if hasattr(x, "dtype") else x for x in inputs]
            faults.append(f"{op_type} {given} {attrs}: {' '.join(str(fault).split())[:400]}")
        compared.append(op_type)

    yield check
    assert compared, "TensorFlow ran none of the cases"
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)

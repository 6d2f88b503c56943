"""Whatever changes the whole process runs in one of its own."""

import subprocess
import sys
import textwrap

import pytest

import tensorlet as tl
from tensorlet.compat import _aliases, _names, _namespaces


def run_python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)


def assert_runs(code):
    done = run_python("-c", textwrap.dedent(code))
    assert done.returncode == 0, done.stderr


def test_install_stands_in_for_each_package_only_on_request():
    assert_runs("""
        import importlib.util, sys
        import tensorlet as tl, tensorlet.compat
        assert not {"tensorflow", "keras"} & set(sys.modules)
        assert "tensorlet" not in repr(importlib.util.find_spec("tflite_runtime"))
        tensorlet.compat.install()
        tensorlet.compat.install()
        assert sys.modules["numpy"].math.floor(1.5) == 1

        import ai_edge_litert.interpreter, keras, tensorflow as tf, tflite_runtime.interpreter
        import tensorflow.compat.v1 as v1, tensorflow.keras.layers, tensorflow.lite as lite
        import tensorflow_hub, tf_keras
        from keras.applications.vgg16 import VGG16, preprocess_input
        from tensorflow.core.framework.graph_pb2 import GraphDef
        from tensorflow.estimator import Estimator, ModeKeys
        from tensorflow.keras.models import load_model
        from tensorflow.lite.python.interpreter import Interpreter
        from tensorflow.python.platform import gfile
        from tensorflow.python.saved_model import tag_constants
        from tensorflow.python.training.tracking.tracking import AutoTrackable

        modules = ai_edge_litert.interpreter, tflite_runtime.interpreter, lite
        assert all(module.Interpreter is Interpreter is tl.lite.Interpreter for module in modules)
        assert keras is tf.keras and load_model is keras.saving.load_model
        assert tf_keras.Model is keras.Model and issubclass(tensorflow_hub.KerasLayer, keras.Layer)
        assert GraphDef is v1.GraphDef and gfile.GFile is tf.io.gfile.GFile
        assert tag_constants.SERVING == "serve" and importlib.util.find_spec("tensorflow")
        assert keras.__version__.startswith("3.") and keras.config.backend() == "tensorlet"
        for module in tf, v1, tf_keras, tflite_runtime:
            major, _, _ = map(int, module.__version__.split("."))
            assert major == 2
        try:
            import tensorflow.no_such_module
        except ImportError:
            pass
        else:
            raise AssertionError
    """)


def test_install_refuses_to_come_too_late(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", textwrap)
    with pytest.raises(tl.errors.FailedPreconditionError, match="tensorflow is imported already"):
        tl.compat.install()


def test_keras_on_another_back_end_is_named():
    code = "import os; os.environ['KERAS_BACKEND'] = 'jax'; import keras, tensorlet.compat as tf"
    done = run_python("-c", f"{code}; tf.keras")
    assert "on its jax back end" in done.stderr and "install() before" in done.stderr


def test_keras_logs_for_tensorboard(tmp_path):
    assert_runs(f"""
        import tensorlet.compat; tensorlet.compat.install()
        import keras
        model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        logging = keras.callbacks.TensorBoard({str(tmp_path)!r}, histogram_freq=1)
        model.fit([[1.0]], [[2.0]], epochs=2, callbacks=[logging], verbose=0)
    """)
    events = tl.summary.read_events(tmp_path / "train")
    steps = [x.step for x in events for value in x.summary.value if value.tag == "epoch_loss"]
    assert steps == [0, 1]


def test_disabling_eager_execution_leaves_tensorlet_itself_eager():
    assert_runs("""
        import tensorlet as tl, tensorlet.compat.v1 as tf
        tf.disable_eager_execution()
        total = tf.constant(1) + tf.Variable(2)
        assert total.graph is tf.get_default_graph() and tl.constant(1).numpy() == 1
        sess = tf.InteractiveSession()
        tf.global_variables_initializer().run()
        assert total.eval() == 3
    """)


def test_running_a_script(tmp_path):
    (tmp_path / "helper.py").write_text("import tensorflow as tf")
    script = tmp_path / "script.py"
    script.write_text(
        "import sys; from helper import tf\n"
        "print(__name__, sys.argv[1:], tf.add(1, 2).numpy()); sys.exit(7)"
    )
    done = run_python("-m", "tensorlet.compat", script, "-m", "--help")
    assert (done.returncode, done.stdout) == (7, "__main__ ['-m', '--help'] 3\n")
    done = run_python("-m", "tensorlet.compat", "-m", "base64", script)
    assert done.returncode == 0 and done.stdout.startswith("aW1wb3J0")
    done = run_python("-m", "tensorlet.compat", tmp_path / "missing.py")
    assert done.returncode == 2 and "there is no file" in done.stderr


@pytest.mark.parametrize("path", [*_aliases.NAMESPACES, *_aliases.ALIASES])
def test_every_spelling_resolves(path):
    module = _namespaces.module_at(path)
    values = [getattr(module, name) for name in dir(module)[:400]]
    assert values and not any(isinstance(value, _namespaces.Unavailable) for value in values)


@pytest.mark.parametrize("name", ["", "image", "io", "linalg", "math", "nn", "signal", "strings"])
def test_every_op_function_is_there(tf, name):
    ours, theirs = (getattr(root, name, root) for root in (tl, tf))
    wanted = set(_namespaces.public_names(ours)) & set(_names.names_in(name))
    assert wanted and wanted - set(dir(theirs)) <= {"optimizers", "summary"}

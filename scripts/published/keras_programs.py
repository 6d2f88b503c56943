"""Programs that use packages which are written in Keras or TensorFlow, as their manuals do."""

import importlib
import os
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

Results = dict[str, Any]


def sample(*shape: int) -> Any:
    return np.random.default_rng(shape).uniform(0, 1, shape).astype(np.float32)


def fix_weights(weights: Any) -> None:
    """Gives weights values that follow from their shapes, and so are alike on every runtime."""
    for weight in weights:
        shape = tuple(weight.shape)
        if len(shape) > 1:
            weight.assign((sample(*shape) - 0.5) * (12 / np.prod(shape[:-1])) ** 0.5)


def trained(model: Any, x: Any, y: Any, loss: Any = "mse") -> Results:
    fix_weights(model.trainable_weights)
    before = model.predict(x, verbose=0)
    model.compile("sgd", loss)
    history = model.fit(x, y, epochs=2, shuffle=False, verbose=0).history
    return {"before": before, "losses": history["loss"]}


def splice_sites(folder: Path) -> Results:
    from keras.models import load_model

    # Its own modules need a genome, so this is the manual's recipe for a plain sequence.
    model = load_model(folder / "packages/spliceai/models/spliceai1.h5")
    bases = np.eye(4)[np.random.default_rng(0).integers(4, size=200)]
    return {"scores": model.predict(np.pad(bases, [(5000, 5000), (0, 0)])[None], verbose=0)}


def retention_times(folder: Path) -> Results:
    import pandas as pd
    from deeplc import DeepLC

    peptides = pd.DataFrame({"seq": ["AAGPSLSHTSGGTQSK", "AAINQKLIETGER"], "modifications": ""})
    return {"times": DeepLC(n_jobs=1, verbose=False).make_preds(seq_df=peptides, calibrate=False)}


def thai_words(folder: Path) -> Results:
    import sefr_cut

    sefr_cut.load_model(engine="ws1000")
    return {"words": sefr_cut.tokenize("สวัสดีประเทศไทย ลุงตู่สู้ๆ")[0]}


def music_tags(folder: Path) -> Results:
    from musicnn.extractor import extractor
    from programs import write_sound

    # It holds spectra as float16, which a loud sound overflows.
    sound = write_sound(folder / "music.wav", 16000, volume=0.03)
    return {"scores": extractor(sound, model="MTT_musicnn", extract_features=False)[0]}


def temporal_convolutions(folder: Path) -> Results:
    from tcn import TCN
    from tensorflow.keras import Input, Sequential, layers

    model = Sequential([Input((20, 3)), TCN(8, dilations=(1, 2, 4)), layers.Dense(1)])
    return trained(model, sample(16, 20, 3), sample(16, 1))


def tuning(folder: Path) -> Results:
    import keras
    import keras_tuner

    def build(hp: Any) -> Any:
        hidden = keras.layers.Dense(hp.Choice("units", [2, 8]), activation="tanh")
        model = keras.Sequential([keras.Input([3]), hidden, keras.layers.Dense(1)])
        fix_weights(model.weights)
        model.compile("sgd", "mse")
        return model

    tuner = keras_tuner.GridSearch(build, "val_loss", directory=folder / "tuner", overwrite=True)
    x, y = sample(16, 3), sample(16, 1)
    tuner.search(x, y, epochs=2, validation_data=(x, y), shuffle=False, verbose=0)
    return {"best": tuner.get_best_models()[0].predict(x, verbose=0)}


def estimator(folder: Path) -> Results:
    import keras
    from scikeras.wrappers import KerasClassifier

    def build() -> Any:
        model = keras.Sequential([keras.Input([3]), keras.layers.Dense(3, activation="softmax")])
        fix_weights(model.weights)
        return model

    wrapper = KerasClassifier(build, loss="sparse_categorical_crossentropy", epochs=3, verbose=0)
    x = sample(16, 3)
    return {"scores": wrapper.fit(x, np.arange(16) % 3).predict_proba(x)}


def self_attention(folder: Path) -> Results:
    from keras_self_attention import SeqSelfAttention
    from tensorflow import keras

    layers = keras.layers
    encoder = layers.Bidirectional(layers.LSTM(4, return_sequences=True))
    attention = SeqSelfAttention(attention_activation="sigmoid", attention_width=3)
    model = keras.Sequential([keras.Input([6]), layers.Embedding(9, 4), encoder, attention])
    return trained(model, np.int32(sample(8, 6) * 9), sample(8, 6, 8))


def segmentation(folder: Path) -> Results:
    import segmentation_models as sm

    model = sm.Unet("resnet18", (64, 64, 3), encoder_weights=None)
    return trained(model, sample(2, 64, 64, 3), sample(2, 64, 64, 1), sm.losses.bce_jaccard_loss)


def vision_transformer(folder: Path) -> Results:
    from vit_keras import vit

    sizes = {"num_layers": 2, "hidden_size": 32, "num_heads": 2, "mlp_dim": 16, "dropout": 0.0}
    model = vit.build_model((32, 32), patch_size=8, name="vit", classes=3, **sizes)
    return trained(model, sample(4, 32, 32, 3), sample(4, 3))


def spectrograms(folder: Path) -> Results:
    from kapre.composed import get_melspectrogram_layer

    layer = get_melspectrogram_layer((4000, 1), n_fft=256, n_mels=20, return_decibel=True)
    return {"decibels": np.array(layer(sample(2, 4000, 1)))}


def binarised(folder: Path) -> Results:
    import larq
    import tensorflow as tf

    settings = {"kernel_quantizer": "ste_sign", "kernel_constraint": "weight_clip"}
    layers = [
        larq.layers.QuantConv2D(4, 3, input_shape=(8, 8, 1), use_bias=False, **settings),
        tf.keras.layers.Flatten(),
        larq.layers.QuantDense(2, input_quantizer="ste_sign", **settings),
    ]
    return trained(tf.keras.Sequential(layers), sample(4, 8, 8, 1), sample(4, 2))


def class_activations(folder: Path) -> Results:
    import tensorflow as tf
    from tf_keras_vis.gradcam import Gradcam
    from tf_keras_vis.saliency import Saliency
    from tf_keras_vis.utils.model_modifiers import ReplaceToLinear
    from tf_keras_vis.utils.scores import CategoricalScore

    model = tf.keras.models.load_model(Path(__file__).parents[2] / "examples/digits/digits.keras")
    methods = (kind(model, ReplaceToLinear()) for kind in (Gradcam, Saliency))
    return {type(x).__name__: x(CategoricalScore(8), sample(1, 28, 28, 1)) for x in methods}


def modules(folder: Path) -> Results:
    import sonnet as snt
    import tensorflow as tf

    net = snt.Sequential([snt.Conv2D(4, 3), tf.nn.relu, snt.Flatten(), snt.nets.MLP([8, 2])])
    x, optimizer = tf.constant(sample(4, 6, 6, 1)), snt.optimizers.Adam(0.01)
    net(x)
    fix_weights(net.trainable_variables)

    @tf.function
    def step() -> Any:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(net(x) - 1))
        optimizer.apply(tape.gradient(loss, net.trainable_variables), net.trainable_variables)
        return loss

    return {"losses": [step().numpy() for _ in range(3)]}


def differential_equation(folder: Path) -> Results:
    os.environ["DDE_BACKEND"] = "tensorflow.compat.v1"
    import deepxde as dde

    def residual(x: Any, y: Any) -> Any:
        return dde.grad.hessian(y, x) - 2

    interval = dde.geometry.Interval(-1, 1)
    ends = dde.icbc.DirichletBC(interval, lambda x: x**2, lambda _, is_end: is_end)
    data = dde.data.PDE(interval, residual, ends, 16, 2, "uniform")
    net = dde.nn.FNN([1, 8, 1], "tanh", "zeros")
    net.kernel_initializer = lambda shape, **_: sample(*shape)
    model = dde.Model(data, net)
    model.compile("adam", lr=0.01)
    model.train(iterations=20, verbose=0)
    return {"solution": model.predict(sample(5, 1))}


def distributions(folder: Path) -> Results:
    import tensorflow_probability as tfp

    return {"densities": np.array(tfp.distributions.Normal(0.0, 2.0).log_prob(sample(3)))}


def rearranging(folder: Path) -> Results:
    import einops
    import tensorflow as tf
    from einops.layers.tensorflow import Rearrange

    x = tf.constant(sample(2, 4, 6))
    pool = tf.function(lambda x: einops.reduce(x, "b (h 2) w -> b w h", "max"))
    return {"pooled": np.array(pool(x)), "flat": np.array(Rearrange("b h w -> b (w h)")(x))}


def retrieval(folder: Path) -> Results:
    os.environ["TF_USE_LEGACY_KERAS"] = "1"  # As its manual says.
    import tensorflow as tf
    import tensorflow_recommenders as tfrs

    class Towers(tfrs.Model):
        def __init__(self) -> None:
            super().__init__()
            self.users, self.items = (tf.keras.layers.Embedding(size, 4) for size in (5, 7))
            self.task = tfrs.tasks.Retrieval()

        def compute_loss(self, features: Any, training: bool = False) -> Any:
            return self.task(self.users(features["user"]), self.items(features["item"]))

    model, ids = Towers(), np.arange(12)
    model.users(ids % 5), model.items(ids % 7)
    fix_weights([*model.users.weights, *model.items.weights])
    model.compile(optimizer=tf.keras.optimizers.SGD(0.1))
    rows = tf.data.Dataset.from_tensor_slices({"user": ids % 5, "item": ids % 7}).batch(4)
    return {"losses": model.fit(rows, epochs=2, verbose=0).history["loss"]}


def text_generator(folder: Path) -> Results:
    from textgenrnn import textgenrnn

    generator = textgenrnn()
    return {"text": generator.generate(1, temperature=0.0, prefix="The ", return_as_list=True)}


def word_vectors(folder: Path) -> Results:
    import chars2vec

    return {"vectors": chars2vec.load_model("eng_50").vectorize_words(["natural", "naturel"])}


def old_face_detector(folder: Path) -> Results:
    import mtcnn
    from PIL import Image

    image = Image.open(folder / "packages/matplotlib/mpl-data/sample_data/grace_hopper.jpg")
    face, *_ = mtcnn.MTCNN().detect_faces(np.array(image))
    return {"box": face["box"], "confidence": face["confidence"]}


def small_classifier() -> Any:
    from tensorflow.keras import Input, Model, layers

    image = Input((12, 12, 3))
    features = layers.MaxPooling2D()(layers.Conv2D(4, 3, activation="relu", name="conv")(image))
    model = Model(image, layers.Dense(3, activation="softmax")(layers.Flatten()(features)))
    fix_weights(model.weights)
    return model


def diagram(folder: Path) -> Results:
    import visualkeras

    return {"pixels": np.array(visualkeras.layered_view(small_classifier()))}


def shapley_values(folder: Path) -> Results:
    import shap

    np.random.seed(0)
    explainer = shap.GradientExplainer(small_classifier(), sample(8, 12, 12, 3))
    return {"values": explainer.shap_values(sample(2, 12, 12, 3), nsamples=20, rseed=0)}


def explanations(folder: Path) -> Results:
    from tf_explain.core.grad_cam import GradCAM

    images = sample(2, 12, 12, 3)
    return {"map": GradCAM().explain((images, None), small_classifier(), 1, "conv") / 255}


def shapelets(folder: Path) -> Results:
    from tslearn.shapelets import LearningShapelets

    model = LearningShapelets({4: 2}, max_iter=2, random_state=0)
    return {"shape": model.fit(sample(8, 16, 1), [0, 1] * 4).transform(sample(3, 16, 1)).shape}


def graph_network(folder: Path) -> Results:
    from spektral.layers import GCNConv, GlobalSumPool
    from tensorflow.keras import Input, Model

    nodes, edges = Input((6, 3)), Input((6, 6))
    model = Model([nodes, edges], GlobalSumPool()(GCNConv(4, activation="relu")([nodes, edges])))
    return trained(model, [sample(5, 6, 3), sample(5, 6, 6)], sample(5, 4))


def click_rates(folder: Path) -> Results:
    mock.patch("requests.get", side_effect=OSError).start()  # It looks for a newer release.
    from deepctr.feature_column import DenseFeat, SparseFeat
    from deepctr.models import DeepFM

    columns = [SparseFeat("user", 10, 4), SparseFeat("item", 20, 4), DenseFeat("price", 1)]
    rows = {"user": np.arange(8), "item": np.arange(8) * 2, "price": sample(8)}
    return trained(DeepFM(columns, columns), rows, np.arange(8) % 2, "binary_crossentropy")


def u_net(folder: Path) -> Results:
    from keras_unet_collection import models

    model = models.unet_2d((16, 16, 3), [4, 8], 2, activation="GELU", output_activation="Softmax")
    return trained(model, sample(2, 16, 16, 3), sample(2, 16, 16, 2))


def bert(folder: Path) -> Results:
    os.environ["TF_KERAS"] = "1"
    from keras_bert import get_model
    from tensorflow.keras import Model

    sizes = {"seq_len": 6, "embed_dim": 8, "head_num": 2, "feed_forward_dim": 16}
    model = Model(*get_model(20, transformer_num=1, training=False, **sizes))
    fix_weights(model.weights)
    return {"states": model.predict([np.array([[1, 5, 7, 2, 0, 0]]), np.zeros((1, 6))], verbose=0)}


def hub_backbone(folder: Path) -> Results:
    import keras_hub

    model = keras_hub.models.GPT2Backbone(20, 1, 2, 8, 16, dropout=0, max_sequence_length=6)
    tokens = {"token_ids": np.array([[1, 5, 7, 2, 0, 0]]), "padding_mask": np.ones((1, 6), int)}
    return trained(model, tokens, sample(1, 6, 8))


def embedding(folder: Path) -> Results:
    from ivis import Ivis

    return {
        "shape": Ivis(k=3, epochs=2, batch_size=8, verbose=0).fit_transform(sample(32, 6)).shape
    }


def parametric_embedding(folder: Path) -> Results:
    from umap.parametric_umap import ParametricUMAP

    model = ParametricUMAP(n_neighbors=4, batch_size=16)
    model.n_training_epochs = model.loss_report_frequency = 1
    return {"shape": model.fit_transform(sample(32, 6)).shape}


def architecture_search(folder: Path) -> Results:
    import tempfile

    import autokeras

    with tempfile.TemporaryDirectory() as directory:
        node = autokeras.Input()
        head = autokeras.RegressionHead()(autokeras.DenseBlock()(node))
        search = autokeras.AutoModel(node, head, max_trials=1, directory=directory)
        search.fit(sample(40, 4), sample(40, 1), epochs=1, verbose=0)
        return {"shape": search.predict(sample(3, 4), verbose=0).shape}


def add_ons(folder: Path) -> Results:
    import tensorflow_addons as tfa
    from tensorflow.keras import Input, Sequential

    model = Sequential([Input((4, 4, 6)), tfa.layers.GroupNormalization(2), tfa.layers.GELU()])
    return trained(model, sample(2, 4, 4, 6), sample(2, 4, 4, 6))


def use_keras_2() -> None:
    os.environ |= {"TF_USE_LEGACY_KERAS": "1", "SM_FRAMEWORK": "tf.keras"}
    sys.modules["keras"] = importlib.import_module("tf_keras")


PROGRAMS = {
    "autokeras": architecture_search,
    "chars2vec": word_vectors,
    "deepctr": click_rates,
    "ivis": embedding,
    "keras-bert": bert,
    "keras-hub": hub_backbone,
    "keras-unet-collection": u_net,
    "mtcnn 0.1": old_face_detector,
    "shap": shapley_values,
    "spektral": graph_network,
    "tensorflow-addons": add_ons,
    "textgenrnn": text_generator,
    "tf-explain": explanations,
    "tslearn": shapelets,
    "umap-learn": parametric_embedding,
    "visualkeras": diagram,
    "deeplc": retention_times,
    "deepxde": differential_equation,
    "dm-sonnet": modules,
    "einops": rearranging,
    "kapre": spectrograms,
    "keras-self-attention": self_attention,
    "keras-tcn": temporal_convolutions,
    "keras-tuner": tuning,
    "larq": binarised,
    "musicnn": music_tags,
    "scikeras": estimator,
    "sefr-cut": thai_words,
    "segmentation-models": segmentation,
    "spliceai": splice_sites,
    "tensorflow-probability": distributions,
    "tensorflow-recommenders": retrieval,
    "tf-keras-vis": class_activations,
    "vit-keras": vision_transformer,
}

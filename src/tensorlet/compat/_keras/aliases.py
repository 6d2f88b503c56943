"""What programs for Keras 2 write, and what means the same in Keras 3.

Paths start below `keras`, and lists are separated by spaces. A value that starts with a dot is in
a module of this package.
"""

MODULES = {
    "applications.efficientnet": "applications.regnet applications.resnet_rs",
    "applications.resnet50": "applications.resnet_common",
    "backend": """backend.common backend.tensorflow_backend backend_config utils.conv_utils
        utils.tf_utils""",
    "callbacks": "callbacks.callbacks callbacks.experimental callbacks.tensorboard_v1",
    "layers": """engine.base_layer engine.input_layer engine.input_spec layers.advanced_activations
        layers.convolutional layers.convolutional_recurrent layers.core layers.cudnn_recurrent
        layers.embeddings layers.experimental layers.experimental.preprocessing layers.local
        layers.merge layers.merging layers.noise layers.normalization
        layers.normalization.batch_normalization layers.normalization.batch_normalization_v1
        layers.normalization.layer_normalization layers.normalization_v2 layers.pooling
        layers.preprocessing layers.recurrent layers.recurrent_v2 layers.rnn layers.wrappers""",
    "layers models utils": """engine engine.functional engine.network engine.saving
        engine.sequential engine.topology engine.training""",
    "src.backend.common.keras_tensor": "engine.keras_tensor",
    "losses": "objectives",
    "mixed_precision": "mixed_precision.experimental",
    "optimizers": """optimizer_v1 optimizer_v2 optimizer_v2.adam optimizer_v2.gradient_descent
        optimizer_v2.optimizer_v2 optimizer_v2.rmsprop optimizers.experimental optimizers.legacy""",
    "optimizers.schedules": "experimental",
    "utils": """utils.data_utils utils.generic_utils utils.image_utils utils.io_utils
        utils.layer_utils utils.multi_gpu_utils utils.np_utils utils.vis_utils""",
    "wrappers": "wrappers.scikit_learn",
}
"""Today's modules, and the old ones whose names are in them."""

_LOSSES = {
    "kl_divergence": "losses.kld",
    "log_cosh": "losses.logcosh",
    "mean_absolute_error": "losses.mae",
    "mean_absolute_percentage_error": "losses.mape",
    "mean_squared_error": "losses.mse",
    "mean_squared_logarithmic_error": "losses.msle",
}
_OF_LAYERS = {"Input": "layers.Input", "InputLayer": "layers.InputLayer", "Layer": "layers.Layer"}
_LOADING = {"load_model": ".loading.load_model"}

NAMES: dict[str, dict[str, str]] = {
    "backend": {
        "backend": ".old_functions.backend",
        "conv_output_length": ".old_functions.conv_output_length",
        "function": ".old_functions.function",
        "get_session": ".old_functions.get_session",
        "image_dim_ordering": ".old_functions.image_dim_ordering",
        "in_test_phase": ".old_functions.in_test_phase",
        "in_train_phase": ".old_functions.in_train_phase",
        "learning_phase": ".old_functions.learning_phase",
        "manual_variable_initialization": ".old_functions.ignored",
        "normalize_data_format": "src.backend.config.standardize_data_format",
        "normalize_padding": "src.utils.argument_validation.standardize_padding",
        "normalize_tuple": "src.utils.argument_validation.standardize_tuple",
        "placeholder": ".old_functions.placeholder",
        "random_binomial": "backend.random_bernoulli",
        "reset_uids": "src.utils.naming.reset_uids",
        "set_image_dim_ordering": ".old_functions.set_image_dim_ordering",
        "set_learning_phase": ".old_functions.set_learning_phase",
        "set_session": ".old_functions.ignored",
        "shape_type_conversion": ".old_functions.unchanged",
        "tf": ".old_functions.tf",
    },
    "layers": {
        "BatchNormalizationV2": "layers.BatchNormalization",
        "Deconv2D": "layers.Conv2DTranspose",
        "Deconvolution2D": "layers.Conv2DTranspose",
        "K": "backend",
        "LocallyConnected1D": ".translated.LocallyConnected1D",
        "LocallyConnected2D": ".translated.LocallyConnected2D",
        "AbstractRNNCell": "layers.Layer",
        "SyncBatchNormalization": "layers.BatchNormalization",
        "TFSMLayer": ".saved_models.TFSMLayer",
    },
    "losses": _LOSSES,
    "metrics": _LOSSES,
    "models": {
        **_OF_LAYERS,
        **_LOADING,
        "Functional": "src.models.functional.Functional",
        "K": "backend",
        "Network": "models.Model",
        "model_from_config": ".loading.model_from_config",
        "model_from_json": ".loading.model_from_json",
    },
    "optimizers": {
        "OptimizerV2": "optimizers.Optimizer",
        **{
            name.lower(): f"optimizers.{name}"
            for name in ("Adadelta", "Adagrad", "Adam", "Adamax", "Nadam", "RMSprop", "SGD")
        },
    },
    "preprocessing.image": {"load_img": "utils.load_img"},
    "saving": _LOADING,
    "utils": {
        "has_arg": ".old_functions.has_arg",
        "func_dump": "src.utils.python_utils.func_dump",
        "func_load": "src.utils.python_utils.func_load",
        "to_list": "src.utils.python_utils.to_list",
    },
}
"""By module, names and their values. Each module also gets what `tf.keras` has beyond it."""

GONE = {
    "applications": " ".join(
        [f"RegNet{kind}{size:03}" for kind in "XY" for size in (2, 4, 6, 8, 16, 32, 40, 64, 80)]
        + [f"RegNet{kind}{size}" for kind in "XY" for size in (120, 160, 320)]
        + [f"ResNetRS{depth}" for depth in (50, 101, 152, 200, 270, 350, 420)]
    ),
    "backend": "learning_phase_scope local_conv1d local_conv2d normalize_batch_in_training",
    "callbacks": "BaseLogger",
    "constraints": "RadialConstraint",
    "layers": "CuDNNGRU CuDNNLSTM DenseFeatures Highway MaxoutDense Merge RandomFourierFeatures",
    "metrics": "MeanRelativeError MeanTensor",
    "models": "model_from_yaml",
    "utils": """GeneratorEnqueuer HDF5Matrix OrderedEnqueuer SequenceEnqueuer
        convert_all_kernels_in_model multi_gpu_model to_ordinal""",
    "wrappers": "KerasClassifier KerasRegressor",
}
"""Names that mean nothing in Keras 3. They can be imported, and raise when they are called."""

_DROPPED = dict.fromkeys
_OF_LOADERS = _DROPPED(("max_queue_size", "use_multiprocessing", "workers"))
_OF_OPTIMIZERS = {"lr": "learning_rate", **_DROPPED(("jit_compile", "is_legacy_optimizer"))}

KEYWORDS: dict[str, dict[str, str | None]] = {
    "Layer.__init__": _DROPPED(("dynamic", "input_length")),
    "Model.compile": _DROPPED(("experimental_run_tf_function",)),
    "Model.evaluate": _OF_LOADERS,
    "Model.fit": {**_OF_LOADERS, "nb_epoch": "epochs"},
    "Model.predict": _OF_LOADERS,
    "Model.save": _DROPPED(("save_traces",)),
    "callbacks.TensorBoard.__init__": _DROPPED(("batch_size", "write_grads")),
    "layers.InputLayer.__init__": {"batch_input_shape": "batch_shape"},
    **{
        f"optimizers.{name}.__init__": _OF_OPTIMIZERS
        for name in "Adadelta Adagrad Adam AdamW Adamax Ftrl Nadam RMSprop SGD".split()  # noqa: SIM905
    },
}
"""By method, each old keyword and today's. None drops one that never changed a result."""

DEFAULTS: dict[str, dict[str, object]] = {
    "Model.compile": {"sample_weight_mode": None},
    "Loss.__init__": {"reduction": "auto"},
    "layers.RNN.__init__": {"time_major": False},
    **{
        f"optimizers.{name}.__init__": {"epsilon": None, "decay": 0}
        for name in "Adadelta Adagrad Adam Adamax Nadam RMSprop SGD".split()  # noqa: SIM905
    },
}
"""By method, the keywords that are dropped if they have the value that once was their default."""

ATTRIBUTES = {
    "KerasTensor": {"get_shape": "get_shape", "shape": "shape", "_keras_shape": "shape_of_tensor"},
    "Variable": {"get_shape": "get_shape", "shape": "shape"},
    "Layer": {
        "get_input_at": "get_input_at",
        "get_output_at": "get_output_at",
        "get_input_shape_at": "get_input_shape_at",
        "get_output_shape_at": "get_output_shape_at",
        "inbound_nodes": "inbound_nodes",
        "input_shape": "input_shape",
        "output_shape": "output_shape",
        "outbound_nodes": "outbound_nodes",
    },
    "Model": {
        "_make_predict_function": "make_predict_function",
        "evaluate_generator": "evaluate_generator",
        "fit_generator": "fit_generator",
        "input_names": "input_names",
        "predict_classes": "predict_classes",
        "predict_generator": "predict_generator",
        "predict_proba": "predict_proba",
        "reset_states": "reset_states",
    },
    "Sequential": {"input": "first_input", "output": "last_output"},
    "Optimizer": {"lr": "lr"},
}
"""By class, the attributes that it had, and what `old_methods` calls them."""

WRAPPERS = {
    "Layer.__init__": "init_layer",
    "Layer._post_build": "post_build",
    "Layer.add_weight": "add_weight",
    "Model.evaluate": "taking_lists",
    "Model.fit": "taking_lists",
    "Model.predict": "taking_lists",
    "Model.predict_on_batch": "taking_lists",
    "Model.load_weights": "load_weights",
    "Model.save_weights": "save_weights",
    "Operation.__call__": "call_with_old_masks",
    "Sequential._maybe_rebuild": "maybe_rebuild",
    "Sequential.add": "add_to_sequential",
    "layers.TextVectorization._apply_standardize_with_np_arrays": "standardize_tensors",
    "name_scope.__init__": "init_name_scope",
}
"""The methods whose old arguments need more than a new name, and what `old_methods` calls them."""

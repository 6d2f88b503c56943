"""Which of our names each of TensorFlow's stands for.

A namespace lists its sources, and the first that has a name wins. TensorFlow 1's names are at the
top level too; `v1` holds only those whose meaning changed in TensorFlow 2.
"""

from typing import NamedTuple

V1 = "v1"


class Names(NamedTuple):
    module: str
    names: str
    """Separated by spaces. `theirs=ours` renames one."""
    are_ops: bool = False
    """Whether the functions build ops, and so have to follow TensorFlow's conventions."""


class Everything(NamedTuple):
    module: str
    without: tuple[str, ...] = ()
    are_ops: bool = True


def ops(module: str, names: str) -> Names:
    return Names(module, names, are_ops=True)


def ignored(names: str) -> Names:
    """Settings of machinery that tensorlet does not have."""
    return Names("._unavailable", " ".join(f"{name}=ignored" for name in names.split()))


def plain(module: str) -> Everything:
    return Everything(module, are_ops=False)


_SAVED_MODEL_NAMES = plain("tensorlet.formats.saved_model_names")
_DEVICES = Names(
    "._config",
    """list_physical_devices list_logical_devices get_visible_devices=list_physical_devices
    PhysicalDevice LogicalDevice=PhysicalDevice
    LogicalDeviceConfiguration VirtualDeviceConfiguration=LogicalDeviceConfiguration""",
)
_DTYPES = Names(
    "tensorlet",
    """DType as_dtype bfloat16 bool complex64 complex128 double=float64 float16 float32 float64
    half=float16 int8 int16 int32 int64 qint8 qint16 qint32 quint8 quint16 resource string
    uint8 uint16 uint32 uint64 variant""",
)
_GRAPH_CLASSES = Names("._graphs", "Graph GraphKeys Operation")
_GRAPHS = Names(
    "._default_graph",
    """add_to_collection control_dependencies disable_eager_execution
    disable_v2_behavior=disable_eager_execution enable_eager_execution
    enable_v2_behavior=enable_eager_execution executing_eagerly
    executing_eagerly_outside_functions get_collection get_collection_ref get_default_graph group
    import_graph_def name_scope no_op placeholder placeholder_with_default reset_default_graph
    variable_scope=name_scope""",
)
_DATASETS = Names("._data.dataset", "AUTOTUNE INFINITE_CARDINALITY UNKNOWN_CARDINALITY")
_TEXT = Names("._files", "as_bytes as_str=as_text as_str_any as_text path_to_str")
_KERAS_MODELS = Names("._keras.models", "Model")
_KERAS_PICTURES = Names("._keras.pictures", "array_to_img img_to_array load_img")
_KERAS_SEQUENCES = Names("._keras.sequences", "pad_sequences to_categorical")
_KERAS_REGISTRY = Names(
    "._keras.backend",
    """CustomObjectScope=custom_object_scope custom_object_scope get_custom_objects
    register_keras_serializable""",
)
_APPLICATIONS = {
    "like_caffe": "resnet resnet50 vgg16 vgg19",
    "like_torch": "densenet",
    "like_inception": """inception_resnet_v2 inception_v3 mobilenet mobilenet_v2 nasnet resnet_v2
        xception""",
    "unchanged": "convnext efficientnet efficientnet_v2 mobilenet_v3 regnet resnet_rs",
}
"""The families of Keras applications, by how they prepare a picture."""

NAMESPACES: dict[str, tuple[Names | Everything, ...]] = {
    "": (
        _GRAPH_CLASSES,
        _GRAPHS,
        _DTYPES,
        Names("._config", "VERSION device get_logger"),
        Names("._conventions", "GradientTape Tensor is_tensor newaxis"),
        Names("._functions", "function wrap_function"),
        ops("._python_calls", "numpy_function py_func=numpy_function py_function"),
        Names("tensorlet.models.objects.composites", "RaggedTensorSpec SparseTensorSpec"),
        Names("._sessions", "InteractiveSession Session get_default_session"),
        Names(
            "._variables",
            """Variable global_variables global_variables_initializer
            initialize_all_variables=global_variables_initializer local_variables
            local_variables_initializer tables_initializer trainable_variables
            variables_initializer""",
        ),
        Names("._unavailable", "custom_gradient"),
        ignored("disable_resource_variables enable_resource_variables disable_control_flow_v2"),
        Names("._ops", "make_ndarray make_tensor_proto"),
        ops("._ops", "RaggedTensor SparseTensor TensorSpec div map_fn to_float to_int32 to_int64"),
        Names(
            "tensorlet.proto",
            """AttrValue ConfigProto Event GPUOptions GraphDef GraphOptions MetaGraphDef NodeDef
            OptimizerOptions RunMetadata RunOptions Summary TensorInfo""",
        ),
        Names("tensorlet.errors", "OpError=Error"),
        Everything("tensorlet", without=("load", "summary", "optimizers")),
        Everything("tensorlet.math"),
        ops("tensorlet.io", "decode_raw parse_example parse_single_example"),
        ops("tensorlet.random", "set_random_seed=set_seed"),
    ),
    V1: (ops("._ops", "where=where_v1"), ops("tensorlet", "where_v2=where")),
    "app": (Names("._config", "run=run_app"),),
    "audio": (ops("._ops", "decode_wav encode_wav"),),
    "autograph": (ignored("set_verbosity"),),
    "autograph.experimental": (Names("._unavailable", "do_not_convert=unchanged"),),
    "compat": (_TEXT,),
    "config": (
        _DEVICES,
        ignored(
            """run_functions_eagerly experimental_run_functions_eagerly set_visible_devices
            set_logical_device_configuration set_soft_device_placement"""
        ),
    ),
    "config.experimental": (
        _DEVICES,
        ignored(
            """enable_op_determinism enable_tensor_float_32_execution set_memory_growth
            set_virtual_device_configuration set_visible_devices"""
        ),
    ),
    "config.optimizer": (ignored("set_experimental_options set_jit"),),
    "config.threading": (
        Names("._config", "get_intra_op_parallelism_threads set_intra_op_parallelism_threads"),
        Names("._config", "get_inter_op_parallelism_threads"),
        ignored("set_inter_op_parallelism_threads"),
    ),
    "core.messages": (plain("tensorlet.proto"),),
    "data": (
        _DATASETS,
        Names("._data.dataset", "Dataset"),
        Names("._data.readers", "FixedLengthRecordDataset TFRecordDataset TextLineDataset"),
        Names("._data.options", "Options"),
        Names("._data.structure", "DatasetSpec"),
        Names(
            "._data.iterators",
            """Iterator=OwnedIterator IteratorSpec NumpyIterator get_output_shapes get_output_types
            make_initializable_iterator make_one_shot_iterator""",
        ),
    ),
    "v1.data": (Names("._data.iterators", "Iterator"),),
    "data.experimental": (
        _DATASETS,
        Names("._data.dataset", "from_variant"),
        Names("._data.readers", "CsvDataset make_csv_dataset"),
        Names("._data.options", "AutoShardPolicy ExternalStatePolicy"),
        Names("._data.iterators", "Optional"),
        ignored("enable_debug_mode"),
        plain("._data.experimental"),
    ),
    "debugging": (ignored("disable_traceback_filtering set_log_device_placement"),),
    "dtypes": (_DTYPES, ops("tensorlet", "cast complex")),
    "errors": (plain("tensorlet.errors"), Names("tensorlet.errors", "OpError=Error")),
    "experimental": (Names("._data.iterators", "Optional"),),
    "gfile": (
        Names(
            "._files",
            """Copy=copy DeleteRecursively=rmtree Exists=exists FastGFile=GFile GFile Glob=glob
            IsDirectory=isdir ListDirectory=listdir MakeDirs=makedirs MkDir=mkdir Open=GFile
            Remove=remove Rename=rename Stat=stat Walk=walk""",
        ),
    ),
    "graph_util": (Names("._default_graph", "import_graph_def"),),
    "image": (
        Everything("tensorlet.image"),
        ops(
            "._ops",
            """combined_non_max_suppression decode_bmp decode_gif non_max_suppression_with_scores
            resize_area resize_bicubic resize_bilinear resize_images resize_nearest_neighbor""",
        ),
        ops("tensorlet.image", "resize_image_with_crop_or_pad=resize_with_crop_or_pad"),
    ),
    "v1.image": (ops("._ops", "ResizeMethod=ResizeMethodV1 resize=resize_images"),),
    "io": (
        Everything("tensorlet.io"),
        ops("._ops", "decode_bmp decode_gif"),
        Names("tensorlet.io", "tf_record_iterator=read_records"),
    ),
    "io.gfile": (
        Names(
            "._files",
            """GFile copy exists glob isdir join listdir makedirs mkdir remove rename rmtree stat
            walk""",
        ),
    ),
    "keras": (_KERAS_MODELS,),
    "keras.applications.imagenet_utils": (Names("._keras.applications", "preprocess_input"),),
    **{
        f"keras.applications.{family}": (Names("._keras.applications", f"preprocess_input={mode}"),)
        for mode, families in _APPLICATIONS.items()
        for family in families.split()
    },
    "keras.backend": (
        Names("._keras.backend", "backend epsilon floatx function image_data_format"),
        ignored("clear_session set_learning_phase set_session"),
    ),
    "keras.layers": (Names("._keras.models", "TFSMLayer"),),
    "keras.models": (_KERAS_MODELS, Names("._keras.models", "load_model model_from_json")),
    "keras.preprocessing.image": (_KERAS_PICTURES,),
    "keras.preprocessing.sequence": (_KERAS_SEQUENCES,),
    "keras.saving": (Names("._keras.models", "load_model"), _KERAS_REGISTRY),
    "keras.utils": (
        _KERAS_PICTURES,
        _KERAS_SEQUENCES,
        _KERAS_REGISTRY,
        ignored("disable_interactive_logging enable_interactive_logging"),
    ),
    "linalg": (Everything("tensorlet.linalg"), ops("tensorlet", "eye")),
    "lite": (plain("tensorlet.lite"),),
    "lite.experimental": (plain("tensorlet.lite.experimental"),),
    "lite.python.interpreter": (plain("tensorlet.lite"),),
    "logging": (
        Names(
            "._config",
            """DEBUG ERROR FATAL INFO WARN debug error fatal get_verbosity info set_verbosity
            warn=warning warning""",
        ),
    ),
    "math": (Everything("tensorlet.math"), ops("tensorlet.nn", "log_softmax softmax")),
    "nest": (Names("._ops", "flatten is_nested map_structure pack_sequence_as"),),
    "nn": (Everything("tensorlet.nn"),),
    "v1.nn": (ops("._ops", "dropout=dropout_v1"),),
    "python_io": (Names("tensorlet.io", "TFRecordWriter tf_record_iterator=read_records"),),
    "ragged": (ops("._ops", "constant=ragged_constant"),),
    "random": (Everything("tensorlet.random"), ops("tensorlet.random", "set_random_seed=set_seed")),
    "raw_ops": (Everything("tensorlet.raw_ops"),),
    "saved_model": (
        Names("._saved_models", "LoadOptions contains_saved_model load load_v2=load"),
        _SAVED_MODEL_NAMES,
    ),
    "saved_model.constants": (_SAVED_MODEL_NAMES,),
    "saved_model.loader": (
        Names(
            "._saved_models",
            "load=load_into_session maybe_saved_model_directory=contains_saved_model",
        ),
    ),
    "saved_model.utils": (Names("._saved_models", "get_tensor_from_tensor_info"),),
    "signal": (Everything("tensorlet.signal"),),
    "sparse": (ops("._ops", "SparseTensor from_dense to_dense"),),
    "strings": (ops("._ops", "split=split_strings"), Everything("tensorlet.strings")),
    "test": (Names("._config", "gpu_device_name is_built_with_cuda is_gpu_available"),),
    "train": (
        Names(
            "._savers",
            """NewCheckpointReader=load_checkpoint Saver checkpoint_exists get_checkpoint_state
            import_meta_graph latest_checkpoint list_variables load_checkpoint load_variable""",
        ),
        Names(
            "tensorlet.proto",
            """BytesList Example Feature FeatureList FeatureLists Features FloatList Int64List
            SaverDef SequenceExample""",
        ),
    ),
    "version": (Names("._config", "VERSION"),),
    "python.client.device_lib": (Names("._config", "list_local_devices=list_logical_devices"),),
    "python.data.ops.dataset_ops": (
        Names("._data.dataset", "Dataset DatasetV1=Dataset DatasetV2"),
    ),
    "python.framework.ops": (_GRAPH_CLASSES, _GRAPHS, Names("._conventions", "EagerTensor Tensor")),
}

ALIASES = {
    "compat.v1": V1,
    "compat.v2": "",
    "saved_model.signature_constants": "saved_model.constants",
    "saved_model.tag_constants": "saved_model.constants",
    "python.client.session": V1,
    "python.framework.dtypes": "dtypes",
    "python.framework.errors": "errors",
    "python.framework.errors_impl": "errors",
    "python.framework.importer": V1,
    "python.framework.tensor_spec": V1,
    "python.keras": "keras",
    "python.platform.gfile": "gfile",
    "python.platform.tf_logging": "logging",
    "python.saved_model.constants": "saved_model.constants",
    "python.saved_model.loader": "saved_model.loader",
    "python.saved_model.signature_constants": "saved_model.constants",
    "python.saved_model.tag_constants": "saved_model.constants",
}
"""Other paths to the same modules."""

ONLY_IMPORTED = (V1, "contrib", "core", "estimator", "examples", "lite.python", "python", "tools")
"""Private and retired modules. Published packages import them, but they are no attributes."""

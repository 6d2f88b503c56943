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


def rest(name: str, without: str = "") -> Everything:
    """What TensorFlow's module of this name has beyond ours."""
    return Everything(f"._api.{name}", tuple(without.split()))


def plain(module: str) -> Everything:
    return Everything(module, are_ops=False)


_VERSION_1 = "tensorlet.everyday.version_1"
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
    """add_to_collection add_to_collections control_dependencies disable_eager_execution
    get_current_name_scope inside_function
    disable_v2_behavior=disable_eager_execution enable_eager_execution
    enable_v2_behavior=enable_eager_execution executing_eagerly
    executing_eagerly_outside_functions get_collection get_collection_ref get_default_graph group
    import_graph_def init_scope name_scope no_op placeholder placeholder_with_default
    reset_default_graph""",
)
_DATASETS = Names("._data.dataset", "AUTOTUNE INFINITE_CARDINALITY UNKNOWN_CARDINALITY")
_TEXT = Names(
    "._files",
    """as_bytes as_str=as_text as_str_any as_text bytes_or_text_types integral_types path_to_str
    real_types""",
)

_LITERT_MODULES = """compiled_model cpu_kernel_mode cpu_options environment gpu_options
    hardware_accelerator interpreter options tensor_buffer"""

NAMESPACES: dict[str, tuple[Names | Everything, ...]] = {
    "": (
        _GRAPH_CLASSES,
        _GRAPHS,
        _DTYPES,
        Names("._config", "VERSION device get_logger"),
        Names(
            "._conventions",
            """GradientTape Tensor UnconnectedGradients is_tensor newaxis
            register_tensor_conversion_function""",
        ),
        Names("._functions", "function wrap_function"),
        ops("._python_calls", "numpy_function py_func=numpy_function py_function"),
        Names("tensorlet.models.objects.composites", "RaggedTensorSpec SparseTensorSpec"),
        Names("._sessions", "InteractiveSession Session get_default_session"),
        Names(
            "._variables",
            """Variable VariableAggregation VariableSynchronization global_variables
            global_variables_initializer
            all_variables=global_variables initialize_all_tables=tables_initializer
            initialize_all_variables=global_variables_initializer
            initialize_variables=variables_initializer local_variables
            local_variables_initializer tables_initializer trainable_variables
            variables_initializer""",
        ),
        ops(
            "._variables",
            """assign assign_add assign_sub is_variable_initialized scatter_add scatter_sub
            scatter_update""",
        ),
        Names("._unavailable", "colocate_with=ignored_block container=ignored_block"),
        Names("._functions", "type_spec_from_value=spec_of"),
        Names(
            "._variable_scopes",
            "AUTO_REUSE VariableScope get_variable get_variable_scope variable_scope",
        ),
        Names(
            "._api.initializers",
            """constant_initializer=Constant glorot_normal_initializer=glorot_normal
            glorot_uniform_initializer=glorot_uniform ones_initializer=Ones
            random_normal_initializer=RandomNormal random_uniform_initializer=RandomUniform
            truncated_normal_initializer=TruncatedNormal
            variance_scaling_initializer=VarianceScaling zeros_initializer=Zeros""",
        ),
        Names("._objects.modules", "Module"),
        Names("._api.tensor_array", "TensorArray"),
        Names("._api.control", "custom_gradient grad_pass_through recompute_grad"),
        ops(
            "._api.control",
            "case cond foldl foldr gradients map_fn scan switch_case vectorized_map while_loop",
        ),
        rest("debugging"),
        ops("._api.debugging", "verify_tensor_all_finite=assert_all_finite"),
        ops("._api.image", "extract_image_patches"),
        ops("._api.io", "decode_csv serialize_many_sparse serialize_sparse"),
        ops("._api.math", "bincount confusion_matrix"),
        ops("._api.random", "multinomial"),
        ops("._api.sparse", "sparse_add=add sparse_reduce_sum=reduce_sum"),
        ops("._api.strings", "string_split string_to_hash_bucket=to_hash_bucket"),
        ops("._api.io", "parse_example=parse_example_v1 parse_single_example=parse_example_v1"),
        ops("tensorlet.nn", "depth_to_space space_to_depth"),
        ops("tensorlet.strings", "reduce_join string_to_number=to_number substr"),
        rest("arrays"),
        Names("tensorlet.models.objects.composites", "RaggedTensor SparseTensor"),
        Names("tensorlet.models.objects.structures", "TensorSpec"),
        ignored(
            """disable_control_flow_v2 disable_resource_variables enable_control_flow_v2
            enable_resource_variables enable_tensor_equality enable_v2_tensorshape"""
        ),
        # These concern the ops of other libraries, which do not run.
        Names("._unavailable", "RegisterGradient=unchanged no_gradient=ignored"),
        Names("._ops", "make_ndarray make_tensor_proto"),
        ops(_VERSION_1, "div to_float to_int32 to_int64"),
        Names(
            "tensorlet.proto",
            """AttrValue ConfigProto Event GPUOptions GraphDef GraphOptions MetaGraphDef NodeDef
            OptimizerOptions RunMetadata RunOptions Summary SummaryMetadata TensorInfo""",
        ),
        Names("tensorlet.errors", "OpError=Error"),
        Everything("tensorlet", without=("load", "summary", "optimizers")),
        Everything("tensorlet.math"),
        ops("tensorlet.io", "decode_raw"),
        ops("tensorlet.random", "set_random_seed=set_seed"),
    ),
    V1: (
        ops(_VERSION_1, "where=where_v1"),
        ops("tensorlet", "where_v2=where"),
        ops("._api.control", "cond=cond_v1 while_loop=while_loop_v1"),
        Names(
            "._api.initializers",
            """constant_initializer=ConstantV1 random_normal_initializer=RandomNormalV1
            random_uniform_initializer=RandomUniformV1""",
        ),
    ),
    "app": (Names("._config", "run=run_app"),),
    "audio": (ops("._ops", "decode_wav encode_wav"),),
    "autograph": (ignored("set_verbosity"),),
    "autograph.experimental": (
        Names("._autograph.conversion", "do_not_convert"),
        ignored("set_loop_options"),
    ),
    "compat": (_TEXT, Names("._api.arrays", "dimension_at_index dimension_value")),
    "config": (
        _DEVICES,
        Names(
            "._config",
            """experimental_run_functions_eagerly=run_functions_eagerly functions_run_eagerly
            run_functions_eagerly""",
        ),
        ignored("set_logical_device_configuration set_soft_device_placement set_visible_devices"),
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
    "debugging": (
        ignored("disable_traceback_filtering enable_traceback_filtering set_log_device_placement"),
        rest("debugging"),
    ),
    "distribute": (
        Names("._api.distribute", "MirroredStrategy=Strategy OneDeviceStrategy=Strategy"),
        plain("._api.distribute"),
    ),
    "dtypes": (_DTYPES, ops("tensorlet", "cast complex")),
    "errors": (plain("tensorlet.errors"), Names("tensorlet.errors", "OpError=Error")),
    "experimental": (Names("._data.iterators", "Optional"),),
    "flags": (Names("._flags", "FLAGS"), plain("absl.flags")),
    "gfile": (
        Names(
            "._files",
            """Copy=copy DeleteRecursively=rmtree Exists=exists FastGFile=GFile GFile Glob=glob
            IsDirectory=isdir ListDirectory=listdir MakeDirs=makedirs MkDir=mkdir Open=GFile
            Remove=remove Rename=rename Stat=stat Walk=walk""",
        ),
    ),
    "graph_util": (Names("._default_graph", "import_graph_def"), plain("._api.graph_util")),
    "hub": (Names("._hub", "load resolve"), Names("._keras.hub_layer", "KerasLayer")),
    "image": (
        rest("image"),
        Everything("tensorlet.image"),
        ops(
            "._ops",
            "combined_non_max_suppression decode_bmp decode_gif non_max_suppression_with_scores",
        ),
        ops(
            _VERSION_1,
            "resize_area resize_bicubic resize_bilinear resize_images resize_nearest_neighbor",
        ),
        ops("tensorlet.image", "resize_image_with_crop_or_pad=resize_with_crop_or_pad"),
    ),
    "v1.image": (ops(_VERSION_1, "ResizeMethod=ResizeMethodV1 resize=resize_images"),),
    "v1.initializers": (
        Names(
            "._api.initializers",
            """constant=ConstantV1 glorot_normal glorot_uniform ones=Ones
            truncated_normal=TruncatedNormal variance_scaling=VarianceScaling zeros=Zeros""",
        ),
        Names(
            "._variables",
            """global_variables=global_variables_initializer
            local_variables=local_variables_initializer tables_initializer
            variables=variables_initializer""",
        ),
    ),
    "io": (
        rest("io"),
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
    "v1.layers": (rest("layers"),),
    "linalg": (rest("linalg"), Everything("tensorlet.linalg"), ops("tensorlet", "eye")),
    "lite": (plain("tensorlet.lite"),),
    "lite.experimental": (plain("tensorlet.lite.experimental"),),
    **{f"lite.python.{module}": (plain("tensorlet.lite"),) for module in _LITERT_MODULES.split()},
    "logging": (
        Names(
            "._config",
            """DEBUG ERROR FATAL INFO WARN debug error fatal get_verbosity info set_verbosity
            warn=warning warning""",
        ),
    ),
    "lookup": (plain("._api.lookup"),),
    "lookup.experimental": (plain("._api.lookup"),),
    "v1.losses": (rest("losses"),),
    "math": (
        Everything("tensorlet.math"),
        rest("math"),
        ops("tensorlet.nn", "log_softmax softmax"),
    ),
    "nest": (plain("._api.nest"),),
    "nn": (Everything("tensorlet.nn"), rest("nn")),
    "v1.nn": (
        ops(_VERSION_1, "dropout=dropout_v1"),
        ops(
            "tensorlet.nn", "softmax_cross_entropy_with_logits_v2=softmax_cross_entropy_with_logits"
        ),
        ops("._api.nn", "ctc_beam_search_decoder=ctc_beam_search_decoder_v1 ctc_loss=ctc_loss_v1"),
    ),
    "python_io": (Names("tensorlet.io", "TFRecordWriter tf_record_iterator=read_records"),),
    "ragged": (rest("ragged"),),
    "random": (
        rest("random"),
        Everything("tensorlet.random"),
        ops("tensorlet.random", "set_random_seed=set_seed"),
    ),
    "raw_ops": (Everything("tensorlet.raw_ops"),),
    "saved_model": (
        Names(
            "._saved_models",
            "LoadOptions SaveOptions=LoadOptions contains_saved_model load load_v2=load",
        ),
        Names("._objects.saving", "Asset save"),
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
    "sets": (rest("math"), ops("._api.math", "size=set_size")),
    "signal": (Everything("tensorlet.signal"), rest("signal")),
    "sparse": (rest("sparse"),),
    "strings": (rest("strings"), Everything("tensorlet.strings")),
    "v1.strings": (ops("._api.strings", "split=split_v1"),),
    "summary": (plain("._api.summary"), ignored("trace_export trace_off trace_on")),
    "summary.experimental": (Names("._api.summary", "get_step set_step summary_scope"),),
    "v1.summary": (ops("._api.summary", "histogram=histogram_v1 merge scalar=scalar_v1"),),
    "sysconfig": (Names("._config", "get_build_info"),),
    "test": (
        Names(
            "._config",
            """gpu_device_name is_built_with_cuda is_built_with_gpu_support=is_built_with_cuda
            is_built_with_rocm=is_built_with_cuda is_gpu_available""",
        ),
    ),
    "train": (
        Names(
            "._savers",
            """NewCheckpointReader=load_checkpoint Saver checkpoint_exists get_checkpoint_state
            import_meta_graph latest_checkpoint list_variables load_checkpoint load_variable
            remove_checkpoint update_checkpoint_state""",
        ),
        Names("tensorlet.summary", "summary_iterator=read_events"),
        Names("._objects.checkpoints", "Checkpoint CheckpointManager"),
        Names("._saved_models", "CheckpointOptions=LoadOptions"),
        Names(
            "._variable_scopes",
            """create_global_step=get_or_create_global_step get_global_step
            get_or_create_global_step""",
        ),
        Everything("._graph_optimizers"),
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
    "app.flags": "flags",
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
    "python.platform.gfile": "gfile",
    "python.platform.tf_logging": "logging",
    "python.saved_model.constants": "saved_model.constants",
    "python.saved_model.loader": "saved_model.loader",
    "python.saved_model.signature_constants": "saved_model.constants",
    "python.saved_model.tag_constants": "saved_model.constants",
}
"""Other paths to the same modules."""

ONLY_IMPORTED = (
    V1,
    "contrib",
    "core",
    "estimator",
    "examples",
    "hub",
    "lite.python",
    "python",
    "tools",
)
"""Private and retired modules. Published packages import them, but they are no attributes."""

OF_KERAS = {
    "keras": "",
    "python.keras": "",
    "python.ops.init_ops_v2": "initializers",
    **{name: name for name in ("initializers", "losses", "metrics", "optimizers")},
}
"""The paths that lead to modules of Keras. Only the first two do so in TensorFlow 1."""

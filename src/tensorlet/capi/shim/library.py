"""Compiles and links a library: an exported function for each signature, and what those call."""

from collections.abc import Mapping, Sequence
from typing import Any

from llvmlite import binding, ir

from tensorlet.backends.cpu.codegen import shared_object
from tensorlet.capi.shim import arrays, embedding, lite, runs, status, strings, tensors
from tensorlet.capi.shim.compiler import I8, I32, I64, PYTHON_TABLE, Unit
from tensorlet.capi.shim.memory import WORD
from tensorlet.capi.shim.services import SERVICES
from tensorlet.capi.signatures import Signature
from tensorlet.core.errors import Code, InternalError

NATIVE = {
    name: function
    for module in (status, strings, tensors, arrays, runs, lite)
    for name, function in vars(module).items()
    if getattr(function, "__module__", None) == module.__name__
}

PAIRS = ("TF_Input", "TF_Output")
"""These structs travel in two registers."""
RETURNED_STRUCTS = {
    "TF_Output": 16,
    "TF_Buffer": 24,
    "TF_AttrMetadata": 32,
    "TF_WhileParams": 72,
    "TfLiteXNNPackDelegateOptions": 24,  # Its start only, since a client's may be an older one.
}
"""A function that gives one is passed its address, as a last argument."""
_ARGUMENT_REGISTERS = 6
_WORDS = ("size_t", "int64_t", "uint64_t", "TfLiteQuantizationParams")
_CALLBACKS = ("TF_Deallocator", "TF_LogListener", "TF_PayloadVisitor", "TfLiteErrorReporter")
_FAILURES = {"int": -1, "int32_t": -1, "int64_t": -1, "TfLiteStatus": 1}
_NEEDED = ("libc.so.6", "libdl.so.2", "libpthread.so.0")
"""Before glibc 2.34, the last two were not part of the first."""


def build(
    signatures: Sequence[Signature],
    architecture: str,
    settings: Mapping[str, bytes],
    *,
    soname: str,
    versions: Sequence[str],
) -> list[Any]:
    """The file's content. `settings` has the strings that tell `embedding` of its Python."""
    unit = Unit()
    for signature in signatures:
        _export(unit, signature)
    _add_tables(unit)
    blobs = {**settings, **status.blobs(), **tensors.blobs(), **runs.blobs()}
    blobs["python_names"] = "".join(f"{name}\0" for name in unit.python_names).encode() + b"\0"
    blobs = {name: blob for name, blob in blobs.items() if name in unit.module.globals}
    return shared_object.link(
        [_object_code(unit.module, architecture)],
        soname=soname,
        exports=[signature.name for signature in signatures],
        blobs={name: shared_object.Blob(blob) for name, blob in blobs.items()},
        needed=_NEEDED,
        versions=versions,
        stays_loaded=True,
    )


def _add_tables(unit: Unit) -> None:
    functions = [unit.function(NATIVE[name]) for name in SERVICES]
    unit.define("services", [function.ptrtoint(I64) for function in functions])
    unit.define(PYTHON_TABLE, [I64(0)] * len(unit.python_names))


def _llvm_type(c_type: str) -> Any:
    if c_type.endswith("*") or c_type in _WORDS or c_type in _CALLBACKS:
        return I64
    return {"float": ir.FloatType(), "bool": I8, "unsigned char": I8}.get(c_type, I32)


def _export(unit: Unit, signature: Signature) -> None:
    types: list[Any] = []
    status_index = None
    for c_type, _ in signature.parameters:
        if c_type == "TF_Status*":
            status_index = len(types)
        types += [I64, I32] if c_type in PAIRS else [_llvm_type(c_type)]
        if c_type in PAIRS and len(types) > _ARGUMENT_REGISTERS:
            raise InternalError(f"{signature.name} passes a struct on the stack")
    struct_size = RETURNED_STRUCTS.get(signature.result, 0)
    is_indirect = struct_size > 2 * WORD
    if is_indirect or signature.result == "void":
        result_type = ir.VoidType()
    else:
        result_type = (
            ir.LiteralStructType([I64, I64]) if struct_size else _llvm_type(signature.result)
        )
    hidden = [I8.as_pointer()] * is_indirect
    function = ir.Function(
        unit.module, ir.FunctionType(result_type, hidden + types), signature.name
    )
    builder = ir.IRBuilder(function.append_basic_block())
    words = [_as_word(builder, argument) for argument in function.args[is_indirect:]]
    if struct_size:
        if is_indirect:
            function.args[0].add_attribute("sret")
        place = function.args[0] if is_indirect else builder.alloca(result_type)
        zeros = ir.Constant(ir.ArrayType(I64, struct_size // WORD), None)
        builder.store(zeros, builder.bitcast(place, zeros.type.as_pointer()))
        words.append(builder.ptrtoint(place, I64))

    result = _body(unit, builder, signature, words, status_index)
    if result_type == ir.VoidType():
        builder.ret_void()
    elif struct_size:
        builder.ret(builder.load(place))
    else:
        if result_type == I8:
            function.return_value.add_attribute("zeroext")
        builder.ret(builder.trunc(result, result_type))


def _as_word(builder: Any, argument: Any) -> Any:
    if argument.type == ir.FloatType():
        return builder.zext(builder.bitcast(argument, I32), I64)
    return (builder.zext if argument.type == I8 else builder.sext)(argument, I64)


def _body(
    unit: Unit, builder: Any, signature: Signature, words: list[Any], status_index: int | None
) -> Any:
    name, manner = signature.name, signature.manner
    if name in NATIVE:
        return builder.call(unit.function(NATIVE[name]), words)
    own_status = I64(0) if status_index is None else words.pop(status_index)
    if manner == "ignored":
        return builder.call(unit.function(status.clear), [own_status])
    if manner == "unimplemented":
        message = unit.text(f"tensorlet does not implement {name}".encode())
        code = I64(int(Code.UNIMPLEMENTED))
        return builder.call(unit.function(status.report), [own_status, code, message])
    arguments = builder.alloca(ir.ArrayType(I64, len(words)))
    for index, word in enumerate(words):
        builder.store(word, builder.gep(arguments, [I32(0), I32(index)]))
    path = "handles.delete" if manner == "deletes" else f"{signature.module}.{name}"
    call = [unit.variable(f"slot.{name}", WORD), unit.text(path.encode())]
    call += [builder.ptrtoint(arguments, I64), I64(WORD * len(words)), own_status]
    failure = I64(_FAILURES.get(signature.result, 0))
    return builder.call(unit.function(embedding.call_python), [*call, failure])


def _object_code(module: Any, architecture: str) -> bytes:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    target = binding.Target.from_triple(f"{architecture}-unknown-linux-gnu")
    machine = target.create_target_machine(opt=1, reloc="pic", codemodel="small")
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    parsed = binding.parse_assembly(str(module), binding.create_context())
    parsed.verify()
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    with binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()) as builder:
        passes.run(parsed, builder)
    return machine.emit_object(parsed)

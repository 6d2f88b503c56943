"""Presents a translated .tflite file under the file's own names."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from tensorlet.core.errors import Error, PermissionDeniedError
from tensorlet.core.shapes import TensorShape
from tensorlet.formats import files
from tensorlet.formats.tflite import reader
from tensorlet.formats.tflite.model import LiteFile
from tensorlet.models.loaded import LoadedModel, SetupStep, Source
from tensorlet.models.signatures import Signature, TensorSpec
from tensorlet.models.tflite.scope import Scope
from tensorlet.models.tflite.translation import Translation


def load_tflite(source: Source) -> LoadedModel:
    try:
        return loaded_model(Translation(read_file(source.data, source.path, source.allow_files)))
    except Error as error:
        raise error.within(source.name) from None


def loaded_model(translation: Translation) -> LoadedModel:
    scopes = translation.entry_points
    # A key is a tensor's name. Where tensors share one, the first keeps it, inputs and outputs
    # before inner ones; the others go by the names that they have in the graph.
    aliases: dict[str, str] = {}
    for scope in scopes.values():
        for index in (*scope.subgraph.inputs, *scope.subgraph.outputs, *scope.outputs):
            if name := scope.tensors[index].name:
                aliases.setdefault(name, scope.outputs[index].name)

    def signature(scope: Scope, inputs: Mapping[str, int], outputs: Mapping[str, int]) -> Signature:
        return Signature(
            {key: _spec(scope, index, aliases) for key, index in inputs.items()},
            {key: _spec(scope, index, aliases) for key, index in outputs.items()},
        )

    main = scopes[0]
    by_name = (
        {_spec(main, index, aliases).name: index for index in indices}
        for indices in (main.fed_inputs, main.subgraph.outputs)
    )
    implicit = signature(main, *by_name)
    return LoadedModel(
        "TFLite",
        translation.graph,
        signatures={
            key: signature(scopes[item.subgraph], item.inputs, item.outputs)
            for key, item in translation.file.signatures.items()
        },
        implicit_signature=lambda: implicit,
        aliases=aliases,
        setup=[SetupStep([op.name for op in step]) for step in translation.setup if step],
    )


def _spec(scope: Scope, index: int, aliases: Mapping[str, str]) -> TensorSpec:
    tensor, output = scope.tensors[index], scope.outputs[index]
    name = tensor.name if aliases.get(tensor.name) == output.name else output.name
    shape = TensorShape([None if size < 0 else size for size in tensor.shape_signature])
    if shape.rank == 0 and output.spec.shape:
        shape = output.shape  # The converter left out the shape of a custom operator's result.
    return TensorSpec(name, output.dtype, shape, components=(output.name,))


def read_file(data: memoryview, path: Path | None, allow_files: bool) -> LiteFile:
    """With `allow_files`, weights may lie in other files under the model's folder."""
    beside = partial(_read_beside, path) if path and allow_files else None
    return reader.read(data, beside)


def _read_beside(model: Path, name: str) -> memoryview:
    relative = files.as_path(name)
    if relative.anchor or ".." in relative.parts:
        raise PermissionDeniedError(f"its weights, {name!r}, are outside the model's folder")
    return files.read(model.parent / relative)

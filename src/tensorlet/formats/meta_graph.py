"""Parses GraphDef, MetaGraphDef and SavedModel files, binary or text."""

from typing import Any

from tensorlet.core import proto
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import InvalidArgumentError, NotFoundError
from tensorlet.formats import saved_model_names as names
from tensorlet.formats import sniffing, text_proto, wire
from tensorlet.formats.graph_def import ParsedGraph, parse_graph_def

_META_GRAPHS = _GRAPH_DEF = wire.tag(2)
_OBJECT_GRAPH = wire.tag(7)


@dataclass
class MetaGraph:
    """A MetaGraphDef whose large parts are parsed only when they are needed."""

    header: Any
    """The message; if it came from binary, without its graph and its object graph."""
    data: memoryview | None = None
    graph_data: memoryview | None = None

    @property
    def tags(self) -> frozenset[str]:
        return frozenset(self.header.meta_info_def.tags)

    @property
    def has_object_graph(self) -> bool:
        """Whether TensorFlow 2 wrote it."""
        if self.data is None:
            return self.header.HasField("object_graph_def")
        return any(tag == _OBJECT_GRAPH for tag, *_ in wire.fields(self.data))

    def parse_objects(self) -> Any:
        """The SavedObjectGraph."""
        if self.data is None:
            return self.header.object_graph_def
        fields = wire.fields(self.data)
        parts = [self.data[start:end] for tag, _, start, end in fields if tag == _OBJECT_GRAPH]
        return proto.coerce(proto.SavedObjectGraph, b"".join(parts))

    def parse_graph(self) -> ParsedGraph:
        if self.graph_data is None:
            return ParsedGraph(self.header.graph_def)
        return parse_graph_def(self.graph_data)

    def whole(self) -> Any:
        """A new MetaGraphDef with everything in it."""
        data = self.header.SerializeToString() if self.data is None else self.data
        return proto.coerce(proto.MetaGraphDef, data)


def read_graph_def(data: memoryview) -> ParsedGraph:
    if sniffing.is_text_proto(data):
        return ParsedGraph(text_proto.parse(proto.GraphDef, data))
    return parse_graph_def(data)


def read_meta_graph(data: memoryview) -> MetaGraph:
    if sniffing.is_text_proto(data):
        return MetaGraph(text_proto.parse(proto.MetaGraphDef, data))
    return _split(data)


def read_saved_model(data: memoryview) -> list[MetaGraph]:
    if sniffing.is_text_proto(data):
        return list(map(MetaGraph, text_proto.parse(proto.SavedModel, data).meta_graphs))
    fields = wire.fields(data)
    return [_split(data[start:end]) for tag, _, start, end in fields if tag == _META_GRAPHS]


def _split(data: memoryview) -> MetaGraph:
    small, graphs = [], []
    for tag, start, content_start, end in wire.fields(data):
        if tag == _GRAPH_DEF:
            graphs.append(data[content_start:end])
        elif tag != _OBJECT_GRAPH:
            small.append(data[start:end])
    graph_data = graphs[0] if len(graphs) == 1 else memoryview(b"".join(graphs))
    return MetaGraph(proto.coerce(proto.MetaGraphDef, b"".join(small)), data, graph_data)


def choose(graphs: list[MetaGraph], tags: frozenset[str] | None) -> MetaGraph:
    """The graph with exactly these tags; without any, the only one or the one for serving."""
    if not graphs:
        raise InvalidArgumentError("it holds no graph")
    if tags is None and len(graphs) == 1:
        return graphs[0]
    # The graph for inference in a TensorFlow 1 Hub module has no tags.
    for wanted in [{names.SERVING}, set()] if tags is None else [tags]:
        for graph in graphs:
            if graph.tags == wanted:
                return graph
    choices = ", ".join(str(sorted(graph.tags)) for graph in graphs)
    if tags is None:
        raise InvalidArgumentError(f"it holds several graphs; give tags= as one of {choices}")
    raise NotFoundError(f"it has no graph with the tags {sorted(tags)}; it has {choices}")

from tensorlet.core import catalog


def test_the_index_agrees_with_protobuf_s_parser():
    op_defs = catalog.op_list().op
    assert list(catalog.names()) == [op_def.name for op_def in op_defs]
    for op_def in op_defs:
        assert list(catalog.find(op_def.name).attrs) == [attr.name for attr in op_def.attr]

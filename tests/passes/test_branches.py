import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw


@pytest.mark.parametrize(("awaits_the_node", "expected"), [(False, [0, 2]), (True, [1, 2])])
def test_a_lowered_branch_runs_only_the_effects_that_are_needed(awaits_the_node, expected):
    branch = tl.Graph()
    handles = [branch.placeholder(tl.resource, []) for _ in range(2)]
    results = [
        branch.add_operation("Identity", [0], control_inputs=[raw.AssignVariableOp(handle, value)])
        for value, handle in enumerate(handles, start=1)
    ]
    function = branch.to_function("assign_both", handles, [op.outputs[0] for op in results])

    graph = tl.Graph()
    with graph.as_default():
        variables = [raw.VarHandleOp(dtype=tl.int32, shape=[], shared_name=name) for name in "ab"]
    attrs = {"then_branch": function, "else_branch": function, "Tout": [tl.int32] * 2}
    node = graph.add_operation("If", [True, variables], attrs | {"_lower_using_switch_merge": True})
    with tl.Session(graph) as session:
        session.run([raw.AssignVariableOp(variable, 0) for variable in variables])
        session.run(node.outputs[1], targets=[node] if awaits_the_node else [])
        assert session.run([raw.ReadVariableOp(x, dtype=tl.int32) for x in variables]) == expected

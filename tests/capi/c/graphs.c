/* Building, reading, changing and importing graphs. */
#include "helpers.h"

TEST(a_node_knows_its_edges) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT), two = constant(graph, "two", scalar(2));
  TF_Output first = finish(TF_NewOperation(graph, "NoOp", "first"));
  TF_OperationDescription* description = TF_NewOperation(graph, "AddN", "sum");
  TF_AddInputList(description, ARRAY(TF_Output, x, two, x), 3);
  TF_AddControlInput(description, first.oper);
  TF_SetDevice(description, "/device:CPU:0");
  TF_ColocateWith(description, two.oper);
  TF_Operation *sum = finish(description).oper, *nodes[1];

  CHECK(TF_GraphOperationByName(graph, "sum") == sum && !TF_GraphOperationByName(graph, "no"));
  SAME_TEXT(TF_OperationName(sum), "sum");
  SAME_TEXT(TF_OperationOpType(sum), "AddN");
  SAME_TEXT(TF_OperationDevice(sum), "/device:CPU:0");
  CHECK(TF_OperationNumInputs(sum) == 3 && TF_OperationNumOutputs(sum) == 1);
  CHECK(TF_OperationInputListLength(sum, "inputs", status) == 3);
  CHECK(TF_OperationOutputListLength(sum, "sum", status) == 1);
  FAILS(TF_INVALID_ARGUMENT, TF_OperationInputListLength(sum, "no", status));
  CHECK(TF_OperationInputType((TF_Input){sum, 1}) == TF_FLOAT);
  CHECK(TF_OperationOutputType(x) == TF_FLOAT);
  CHECK(TF_OperationInput((TF_Input){sum, 1}).oper == two.oper);
  TF_Output inputs[3];
  TF_OperationAllInputs(sum, inputs, 3);
  CHECK(inputs[1].oper == two.oper && inputs[2].oper == x.oper && inputs[2].index == 0);
  TF_Input uses[2];
  CHECK(TF_OperationOutputNumConsumers(x) == 2 && TF_OperationOutputConsumers(x, uses, 2) == 2);
  CHECK(uses[0].oper == sum && uses[0].index + uses[1].index == 2);
  CHECK(TF_OperationNumControlInputs(sum) == 1 && TF_OperationNumControlOutputs(first.oper) == 1);
  CHECK(TF_OperationGetControlInputs(sum, nodes, 1) == 1 && nodes[0] == first.oper);
  CHECK(TF_OperationGetControlOutputs(first.oper, nodes, 1) == 1 && nodes[0] == sum);
  TF_Buffer* node_def = TF_NewBuffer();
  OK(TF_OperationToNodeDef(sum, node_def, status));
  CHECK(take_has(node_def, "loc:@two"));
  size_t position = 0, count = 0;
  while (TF_GraphNextOperation(graph, &position)) count++;
  CHECK(count == 4 && evaluate(graph, x, 5, named(graph, "sum")) == 12);
  TF_DeleteGraph(graph);
}

TEST(a_name_may_have_spaces_and_brackets) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x [1 2]", TF_FLOAT);
  CHECK(named(graph, "x [1 2]").oper == x.oper);
  TF_DeleteGraph(graph);
}

TEST(a_wrong_node_is_refused_and_leaves_no_trace) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output two = constant(graph, "two", FLOATS(1, 2));
  TF_Output others[] = {constant(graph, "three", FLOATS(1, 2, 3)), constant(graph, "i", integer(1))};
  for (int i = 0; i < 2; i++) {
    TF_OperationDescription* description = TF_NewOperation(graph, "AddV2", "sum");
    TF_AddInput(description, two);
    TF_AddInput(description, others[i]);
    FAILS(TF_INVALID_ARGUMENT, TF_FinishOperation(description, status));
  }
  CHECK(!TF_GraphOperationByName(graph, "sum"));
  FAILS(TF_INVALID_ARGUMENT, TF_FinishOperation(TF_NewOperation(graph, "NoOp", "two"), status));
  FAILS(TF_INVALID_ARGUMENT, TF_FinishOperation(TF_NewOperation(graph, "Neg", "a"), status));
  FAILS(TF_INVALID_ARGUMENT, TF_FinishOperation(TF_NewOperation(graph, "Nothing", "b"), status));
  TF_DeleteGraph(graph);
}

TEST(shapes_are_inferred_and_can_be_narrowed) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT);
  CHECK(TF_GraphGetTensorNumDims(graph, x, status) == -1);
  OK(TF_GraphSetTensorShape(graph, x, DIMS(-1, 3), status));
  int64_t dims[2];
  OK(TF_GraphGetTensorShape(graph, unary(graph, "Neg", "y", x), dims, 2, status));
  HOLDS(dims, int64_t, -1, 3);
  FAILS(TF_INVALID_ARGUMENT, TF_GraphGetTensorShape(graph, x, dims, 1, status));
  FAILS(TF_INVALID_ARGUMENT, TF_GraphSetTensorShape(graph, x, DIMS(2, 4), status));
  TF_DeleteGraph(graph);
}

TEST(a_constant_is_evaluated_without_a_session) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output three = constant(graph, "three", scalar(3)), x = placeholder(graph, "x", TF_FLOAT);
  TF_Tensor* value;
  CHECK(TF_TryEvaluateConstant(graph, binary(graph, "Mul", "nine", three, three), &value, status));
  CHECK(take_float(value) == 9);
  CHECK(!TF_TryEvaluateConstant(graph, binary(graph, "Mul", "y", x, three), &value, status));
  TF_DeleteGraph(graph);
}

TEST(a_node_can_be_changed) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT), other = placeholder(graph, "other", TF_FLOAT);
  TF_Output y = unary(graph, "LeakyRelu", "y", other);
  OK(TF_UpdateEdge(graph, x, (TF_Input){y.oper, 0}, status));
  TF_Buffer* half = TF_NewBufferFromString(PROTO("\x25\0\0\0\x3f"));
  OK(TF_SetAttr(graph, y.oper, "alpha", half, status));
  TF_DeleteBuffer(half);
  TF_AddOperationControlInput(graph, y.oper, other.oper);
  CHECK(TF_OperationNumControlInputs(y.oper) == 1);
  TF_RemoveAllControlInputs(graph, y.oper);
  TF_SetRequestedDevice(graph, y.oper, "/device:CPU:0");
  SAME_TEXT(TF_OperationDevice(y.oper), "/device:CPU:0");
  CHECK(evaluate(graph, x, -4, y) == -2);
  TF_DeleteGraph(graph);
}

/* y = -x */
static TF_Buffer* negation(void) {
  TF_Graph* graph = TF_NewGraph();
  unary(graph, "Neg", "y", placeholder(graph, "x", TF_FLOAT));
  TF_Buffer* graph_def = TF_NewBuffer();
  OK(TF_GraphToGraphDef(graph, graph_def, status));
  TF_DeleteGraph(graph);
  return graph_def;
}

TEST(a_graph_is_imported_under_a_prefix_with_mapped_inputs) {
  TF_Buffer* graph_def = negation();
  TF_Graph* graph = TF_NewGraph();
  TF_Output own = placeholder(graph, "own", TF_FLOAT), *outputs;
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsSetPrefix(options, "inner");
  TF_ImportGraphDefOptionsSetDefaultDevice(options, "/device:CPU:0");
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, own);
  TF_ImportGraphDefOptionsAddInputMapping(options, "absent", 2, own);
  TF_ImportGraphDefOptionsAddControlDependency(options, own.oper);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 0);
  TF_ImportGraphDefOptionsAddReturnOperation(options, "x");
  CHECK(TF_ImportGraphDefOptionsNumReturnOutputs(options) == 1);
  CHECK(TF_ImportGraphDefOptionsNumReturnOperations(options) == 1);
  TF_ImportGraphDefResults* results;
  OK(results = TF_GraphImportGraphDefWithResults(graph, graph_def, options, status));

  int count, *indices;
  TF_Operation** nodes;
  const char** names;
  TF_ImportGraphDefResultsReturnOutputs(results, &count, &outputs);
  CHECK(count == 1 && outputs[0].oper == named(graph, "inner/y").oper);
  SAME_TEXT(TF_OperationDevice(outputs[0].oper), "/device:CPU:0");
  CHECK(evaluate(graph, own, 3, outputs[0]) == -3);
  TF_ImportGraphDefResultsReturnOperations(results, &count, &nodes);
  CHECK(count == 1 && TF_OperationNumControlInputs(nodes[0]) == 1);
  TF_ImportGraphDefResultsMissingUnusedInputMappings(results, &count, &names, &indices);
  CHECK(count == 1 && strcmp(names[0], "absent") == 0 && indices[0] == 2);
  TF_DeleteImportGraphDefResults(results);
  TF_DeleteImportGraphDefOptions(options);
  TF_DeleteBuffer(graph_def);
  TF_DeleteGraph(graph);
}

TEST(an_import_refuses_taken_names_and_damaged_bytes) {
  TF_Buffer *graph_def = negation(), *damaged = TF_NewBufferFromString("\x0a\x7f", 2);
  TF_Graph* graph = TF_NewGraph();
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  FAILS(TF_INVALID_ARGUMENT, TF_GraphImportGraphDef(graph, damaged, options, status));
  OK(TF_GraphImportGraphDef(graph, graph_def, options, status));
  FAILS(TF_INVALID_ARGUMENT, TF_GraphImportGraphDef(graph, graph_def, options, status));
  TF_ImportGraphDefOptionsSetUniquifyNames(options, 1);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 0);
  TF_Output y;
  OK(TF_GraphImportGraphDefWithReturnOutputs(graph, graph_def, options, &y, 1, status));
  SAME_TEXT(TF_OperationName(y.oper), "y_1");
  FAILS(TF_INVALID_ARGUMENT, TF_GraphToGraphDef(graph, graph_def, status));
  TF_DeleteImportGraphDefOptions(options);
  TF_DeleteBuffer(graph_def);
  TF_DeleteBuffer(damaged);
  TF_DeleteGraph(graph);
}

TEST(ops_and_kernels_are_listed) {
  TF_Graph* graph = TF_NewGraph();
  TF_Buffer* buffer = TF_NewBuffer();
  FAILS(TF_NOT_FOUND, TF_GraphGetOpDef(graph, "Nothing", buffer, status));
  OK(TF_GraphGetOpDef(graph, "MatMul", buffer, status));
  CHECK(take_has(buffer, "transpose_a"));
  OK(TF_GraphVersions(graph, buffer = TF_NewBuffer(), status));
  CHECK(take_has(buffer, "\x08"));
  CHECK(take_has(TF_GetAllRegisteredKernels(status), "Conv2D"));
  CHECK(take_has(TF_GetRegisteredKernelsForOp("Relu", status), "CPU"));
  CHECK(!take_has(TF_GetRegisteredKernelsForOp("Nothing", status), "CPU"));
  CHECK(TF_OpIsStateful("RandomUniform", status) && !TF_OpIsStateful("Relu", status));
  SAME_TEXT(TF_GetNumberAttrForOpListInput("AddN", 0, status), "N");
  FAILS(TF_NOT_FOUND, TF_LoadLibrary("no such library.so", status));
  TF_DeleteGraph(graph);
}

TEST(an_api_def_map_takes_changes_until_it_is_read) {
  TF_Buffer* ops = TF_GetAllOpList();
  TF_ApiDefMap* map;
  OK(map = TF_NewApiDefMap(ops, status));
  const char* change = "op { graph_op_name: 'Relu'\ndescription: <<END\nTwo\nlines\nEND\n}";
  OK(TF_ApiDefMapPut(map, change, strlen(change), status));
  CHECK(take_has(TF_ApiDefMapGet(map, "Relu", 4, status), "Two\nlines"));
  CHECK(!TF_ApiDefMapGet(map, "Nothing", 7, status));
  FAILS(TF_FAILED_PRECONDITION, TF_ApiDefMapPut(map, change, strlen(change), status));
  TF_DeleteApiDefMap(map);
  TF_DeleteBuffer(ops);
}

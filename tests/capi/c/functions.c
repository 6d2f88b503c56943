/* Functions, loops and gradients. */
#include "helpers.h"

TEST(a_function_is_called_in_a_graph) {
  TF_Function *function = square_function(), *listed;
  SAME_TEXT(TF_FunctionName(function), "square");
  TF_Graph* graph = TF_NewGraph();
  OK(TF_GraphCopyFunction(graph, function, NULL, status));
  OK(TF_GraphCopyFunction(graph, function, NULL, status));
  TF_DeleteFunction(function);
  CHECK(TF_GraphNumFunctions(graph) == 1 && TF_GraphGetFunctions(graph, &listed, 1, status) == 1);
  SAME_TEXT(TF_FunctionName(listed), "square");
  TF_DeleteFunction(listed);
  TF_Output x = placeholder(graph, "x", TF_FLOAT);
  CHECK(evaluate(graph, x, 3, unary(graph, "square", "y", x)) == 9);
  TF_DeleteGraph(graph);
}

TEST(a_function_keeps_its_attrs_through_its_definition) {
  TF_Function *function = square_function(), *copy;
  OK(TF_FunctionSetAttrValueProto(function, "_note", PROTO("\x18\x07"), status));
  TF_Buffer *definition = TF_NewBuffer(), *value = TF_NewBuffer();
  OK(TF_FunctionToFunctionDef(function, definition, status));
  OK(copy = TF_FunctionImportFunctionDef(definition->data, definition->length, status));
  FAILS(TF_INVALID_ARGUMENT, TF_FunctionGetAttrValueProto(copy, "_absent", value, status));
  OK(TF_FunctionGetAttrValueProto(copy, "_note", value, status));
  CHECK(take_has(value, "\x18\x07") && take_has(definition, "Squares."));
  FAILS(TF_INVALID_ARGUMENT, TF_FunctionImportFunctionDef("\x0a\x7f", 2, status));
  TF_DeleteFunction(function);
  TF_DeleteFunction(copy);
}

TEST(a_function_has_the_nodes_that_it_is_given) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT), inner = unary(graph, "Neg", "inner", x);
  TF_Output y = unary(graph, "Exp", "y", inner);
  const TF_Operation* nodes[] = {y.oper};
  FAILS(TF_INVALID_ARGUMENT,
        TF_GraphToFunction(graph, "f", 0, 1, nodes, 1, &x, 1, &y, NULL, NULL, NULL, status));
  TF_Function* function;
  OK(function = TF_GraphToFunctionWithControlOutputs(
         graph, "f", 1, 1, nodes, 1, &inner, 1, &y, NULL, 1, nodes, ARRAY(const char*, "done"),
         NULL, NULL, status));
  CHECK(strncmp(TF_FunctionName(function), "f_", 2) == 0);
  TF_Buffer* definition = TF_NewBuffer();
  OK(TF_FunctionToFunctionDef(function, definition, status));
  CHECK(take_has(definition, "done"));
  TF_DeleteFunction(function);
  TF_DeleteGraph(graph);
}

TEST(a_loop_counts_until_it_passes_its_limit) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output inputs[] = {placeholder(graph, "x", TF_FLOAT), constant(graph, "step", scalar(7))};
  TF_WhileParams unused = TF_NewWhile(graph, inputs, 2, status);
  TF_AbortWhile(&unused);
  TF_WhileParams loop = TF_NewWhile(graph, inputs, 2, status);
  HAS_CODE(TF_OK);
  loop.name = "loop";
  const TF_Output *tested = loop.cond_inputs, *carried = loop.body_inputs;
  TF_Output limit = constant(loop.cond_graph, "limit", scalar(100));
  loop.cond_output = binary(loop.cond_graph, "Less", "less", tested[0], limit);
  loop.body_outputs[0] = binary(loop.body_graph, "AddV2", "sum", carried[0], carried[1]);
  loop.body_outputs[1] = unary(loop.body_graph, "Identity", "same", carried[1]);
  TF_Output outputs[2];
  OK(TF_FinishWhile(&loop, status, outputs));
  CHECK(evaluate(graph, inputs[0], 3, outputs[0]) == 101);

  TF_WhileParams unfinished = TF_NewWhile(graph, inputs, 2, status);
  FAILS(TF_INVALID_ARGUMENT, TF_FinishWhile(&unfinished, status, outputs));
  TF_DeleteGraph(graph);
}

TEST(gradients_are_added_under_a_prefix) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT), y = unary(graph, "Square", "y", x);
  TF_Output ten = constant(graph, "ten", scalar(10)), plain, seeded;
  OK(TF_AddGradients(graph, &y, 1, &x, 1, NULL, status, &plain));
  OK(TF_AddGradientsWithPrefix(graph, "slope", &y, 1, &x, 1, &ten, status, &seeded));
  CHECK(strncmp(TF_OperationName(plain.oper), "gradients/", 10) == 0);
  CHECK(strncmp(TF_OperationName(seeded.oper), "slope/", 6) == 0);
  CHECK(evaluate(graph, x, 3, plain) == 6 && evaluate(graph, x, 3, seeded) == 60);
  FAILS(TF_INVALID_ARGUMENT,
        TF_AddGradientsWithPrefix(graph, "slope", &y, 1, &x, 1, NULL, status, &plain));
  TF_DeleteGraph(graph);
}

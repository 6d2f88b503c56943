/* Where tensorlet differs from TensorFlow, which would crash on some of these. */
#include "helpers.h"

TEST(what_is_not_implemented_says_so) {
  CHECK(!TF_NewServer("", 0, status) && strstr(TF_Message(status), "TF_NewServer"));
  HAS_CODE(TF_UNIMPLEMENTED);
  FAILS(TF_UNIMPLEMENTED, TF_LoadLibrary("tripler.tflite", status));
}

TEST(a_null_or_foreign_pointer_sets_the_status) {
  FAILS(TF_INVALID_ARGUMENT, TF_NewSession(NULL, NULL, status));
  TF_Graph *graph = TF_NewGraph(), *other = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT), foreign = placeholder(other, "x", TF_FLOAT);
  TF_Session* session = open_session(graph);
  FAILS(TF_INVALID_ARGUMENT, run(session, x, NULL, x));
  FAILS(TF_INVALID_ARGUMENT, run(session, x, scalar(1), foreign));
  FAILS(TF_OUT_OF_RANGE, run(session, x, scalar(1), (TF_Output){x.oper, 3}));
  FAILS(TF_INVALID_ARGUMENT, run((TF_Session*)graph, x, scalar(1), x));
  TF_OperationDescription* description = TF_NewOperation(graph, "Neg", "y");
  TF_AddInput(description, (TF_Output){NULL, 0});
  FAILS(TF_INVALID_ARGUMENT, TF_FinishOperation(description, status));
  end_session(session);
  TF_DeleteGraph(graph);
  TF_DeleteGraph(other);
}

TEST(tensorflow_1_strings_are_encoded_and_decoded) {
  char text[200] = "abc", encoded[202];
  const char* data;
  size_t size;
  CHECK(TF_StringEncodedSize(127) == 128 && TF_StringEncodedSize(200) == 202);
  FAILS(TF_INVALID_ARGUMENT, TF_StringEncode(text, 200, encoded, 201, status));
  CHECK(TF_StringEncode(text, 200, encoded, 202, status) == 202);
  CHECK(memcmp(encoded, "\xc8\x01" "abc", 5) == 0);
  CHECK(TF_StringDecode(encoded, 202, &data, &size, status) == 202);
  CHECK(data == encoded + 2 && size == 200);
  FAILS(TF_INVALID_ARGUMENT, TF_StringDecode(encoded, 201, &data, &size, status));
}

TEST(a_variable_does_not_follow_the_tensor_that_it_was_fed) {
  TF_Graph* graph = TF_NewGraph();
  TF_OperationDescription* description = TF_NewOperation(graph, "VarHandleOp", "variable");
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_SetAttrShape(description, "shape", NULL, -1);
  TF_Output variable = finish(description), x = placeholder(graph, "x", TF_FLOAT);
  const TF_Operation* assign = binary(graph, "AssignVariableOp", "assign", variable, x).oper;
  description = TF_NewOperation(graph, "ReadVariableOp", "read");
  TF_AddInput(description, variable);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_Output y = binary(graph, "Mul", "y", finish(description), x);
  TF_Session* session = open_session(graph);
  TF_Tensor* value = scalar(0);
  for (int i = 1; i < 4; i++) {
    *(float*)TF_TensorData(value) = i;
    OK(TF_SessionRun(session, NULL, &x, &value, 1, NULL, NULL, 0, &assign, 1, NULL, status));
    *(float*)TF_TensorData(value) = -1;
    for (int j = 0; j < 3; j++) CHECK(take_float(run(session, x, scalar(j), y)) == i * j);
  }
  TF_DeleteTensor(value);
  end_session(session);
  TF_DeleteGraph(graph);
}

TEST(a_session_follows_a_change_to_a_node_that_it_has_run) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT), y = unary(graph, "Neg", "y", x);
  TF_Session* session = open_session(graph);
  for (int i = 0; i < 2; i++) CHECK(take_float(run(session, x, scalar(3), y)) == -3);
  OK(TF_UpdateEdge(graph, unary(graph, "Square", "square", x), (TF_Input){y.oper, 0}, status));
  CHECK(take_float(run(session, x, scalar(3), y)) == -9);
  end_session(session);
  TF_DeleteGraph(graph);
}

#define _GNU_SOURCE
#include "helpers.h"

TF_Status* thread_status(void) {
  static _Thread_local TF_Status* own;
  return own ? own : (own = TF_NewStatus());
}

static TF_Tensor* filled(TF_DataType dtype, const int64_t* dims, int rank, const void* data) {
  size_t size = 4 * (rank ? dims[0] : 1);
  TF_Tensor* tensor = TF_AllocateTensor(dtype, dims, rank, size);
  memcpy(TF_TensorData(tensor), data, size);
  return tensor;
}

TF_Tensor* scalar(float value) { return filled(TF_FLOAT, NULL, 0, &value); }

TF_Tensor* integer(int32_t value) { return filled(TF_INT32, NULL, 0, &value); }

TF_Tensor* floats(const float* values, int64_t count) {
  return filled(TF_FLOAT, &count, 1, values);
}

float take_float(TF_Tensor* tensor) {
  if (!tensor) fail(__FILE__, __LINE__, "a result", TF_Message(status));
  CHECK(TF_TensorType(tensor) == TF_FLOAT);
  float value = *(float*)TF_TensorData(tensor);
  TF_DeleteTensor(tensor);
  return value;
}

int take_has(TF_Buffer* buffer, const char* text) {
  int is_found = buffer->length && memmem(buffer->data, buffer->length, text, strlen(text));
  TF_DeleteBuffer(buffer);
  return is_found;
}

TF_Output finish(TF_OperationDescription* description) {
  TF_Operation* node;
  OK(node = TF_FinishOperation(description, status));
  return (TF_Output){node, 0};
}

TF_Output placeholder(TF_Graph* graph, const char* name, TF_DataType dtype) {
  TF_OperationDescription* description = TF_NewOperation(graph, "Placeholder", name);
  TF_SetAttrType(description, "dtype", dtype);
  return finish(description);
}

TF_Output constant(TF_Graph* graph, const char* name, TF_Tensor* taken) {
  TF_OperationDescription* description = TF_NewOperation(graph, "Const", name);
  TF_SetAttrType(description, "dtype", TF_TensorType(taken));
  OK(TF_SetAttrTensor(description, "value", taken, status));
  TF_DeleteTensor(taken);
  return finish(description);
}

TF_Output unary(TF_Graph* graph, const char* type, const char* name, TF_Output x) {
  TF_OperationDescription* description = TF_NewOperation(graph, type, name);
  TF_AddInput(description, x);
  return finish(description);
}

TF_Output binary(TF_Graph* graph, const char* type, const char* name, TF_Output x, TF_Output y) {
  TF_OperationDescription* description = TF_NewOperation(graph, type, name);
  TF_AddInput(description, x);
  TF_AddInput(description, y);
  return finish(description);
}

TF_Output named(TF_Graph* graph, const char* name) {
  TF_Operation* node = TF_GraphOperationByName(graph, name);
  if (!node) fail(__FILE__, __LINE__, "the graph has", name);
  return (TF_Output){node, 0};
}

TF_Function* square_function(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT), y = binary(graph, "Mul", "product", x, x);
  TF_Function* function;
  OK(function = TF_GraphToFunction(graph, "square", 0, -1, NULL, 1, &x, 1, &y,
                                   ARRAY(const char*, "y"), NULL, "Squares.", status));
  TF_DeleteGraph(graph);
  return function;
}

TF_Session* open_session(TF_Graph* graph) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session;
  OK(session = TF_NewSession(graph, options, status));
  TF_DeleteSessionOptions(options);
  return session;
}

void end_session(TF_Session* session) {
  OK(TF_CloseSession(session, status));
  OK(TF_DeleteSession(session, status));
}

TF_Tensor* run(TF_Session* session, TF_Output x, TF_Tensor* value, TF_Output y) {
  TF_Tensor* result = NULL;
  TF_SessionRun(session, NULL, &x, &value, 1, &y, &result, 1, NULL, 0, NULL, status);
  TF_DeleteTensor(value);
  return result;
}

float evaluate(TF_Graph* graph, TF_Output x, float value, TF_Output y) {
  TF_Session* session = open_session(graph);
  float result = take_float(run(session, x, scalar(value), y));
  end_session(session);
  return result;
}

TFE_Context* new_context(void) {
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_Context* context;
  OK(context = TFE_NewContext(options, status));
  TFE_DeleteContextOptions(options);
  return context;
}

TFE_TensorHandle* handle_of(TF_Tensor* taken) {
  TFE_TensorHandle* handle;
  OK(handle = TFE_NewTensorHandle(taken, status));
  TF_DeleteTensor(taken);
  return handle;
}

TFE_TensorHandle* execute(TFE_Op* op) {
  TFE_TensorHandle* result = NULL;
  int count = 1;
  OK(TFE_Execute(op, &result, &count, status));
  CHECK(count == 1);
  TFE_DeleteOp(op);
  return result;
}

TF_Tensor* resolve(TFE_TensorHandle* taken) {
  TF_Tensor* tensor;
  OK(tensor = TFE_TensorHandleResolve(taken, status));
  TFE_DeleteTensorHandle(taken);
  return tensor;
}

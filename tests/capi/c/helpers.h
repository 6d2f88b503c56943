/* Short ways to make tensors, nodes and sessions. */
#ifndef HELPERS_H
#define HELPERS_H

#include <stdint.h>

#include "check.h"
#include "tensorflow/c/c_api.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/eager/c_api_experimental.h"

TF_Status* thread_status(void);
#define status thread_status()
#define HAS_CODE(code) \
  (TF_GetCode(status) == (code) ? (void)0 : fail(__FILE__, __LINE__, #code, TF_Message(status)))
#define OK(...) ((void)(__VA_ARGS__), HAS_CODE(TF_OK))
#define FAILS(code, ...) ((void)(__VA_ARGS__), HAS_CODE(code), TF_SetStatus(status, TF_OK, ""))
#define DIMS(...) ARRAY(int64_t, __VA_ARGS__), sizeof ARRAY(int64_t, __VA_ARGS__) / 8
#define FLOATS(...) floats(ARRAY(float, __VA_ARGS__), sizeof ARRAY(float, __VA_ARGS__) / 4)
#define PROTO(bytes) bytes, sizeof bytes - 1

TF_Tensor* scalar(float value);
TF_Tensor* integer(int32_t value);
TF_Tensor* floats(const float* values, int64_t count);
/* These two delete what they are given. */
float take_float(TF_Tensor* tensor);
int take_has(TF_Buffer* buffer, const char* text);

TF_Output finish(TF_OperationDescription* description);
TF_Output placeholder(TF_Graph* graph, const char* name, TF_DataType dtype);
TF_Output constant(TF_Graph* graph, const char* name, TF_Tensor* taken);
TF_Output unary(TF_Graph* graph, const char* type, const char* name, TF_Output x);
TF_Output binary(TF_Graph* graph, const char* type, const char* name, TF_Output x, TF_Output y);
TF_Output named(TF_Graph* graph, const char* name);
/* The function square(x) -> (y). */
TF_Function* square_function(void);

TF_Session* open_session(TF_Graph* graph);
void end_session(TF_Session* session);
/* Deletes the value. The status tells how the run went. */
TF_Tensor* run(TF_Session* session, TF_Output x, TF_Tensor* value, TF_Output y);
/* The float y for the float x, in a session of its own. */
float evaluate(TF_Graph* graph, TF_Output x, float value, TF_Output y);

TFE_Context* new_context(void);
TFE_TensorHandle* handle_of(TF_Tensor* taken);
/* Runs and deletes an op that has one result. */
TFE_TensorHandle* execute(TFE_Op* op);
TF_Tensor* resolve(TFE_TensorHandle* taken);

#endif

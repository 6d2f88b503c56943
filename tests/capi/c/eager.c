/* Contexts, handles and ops. */
#include <pthread.h>

#include "helpers.h"

#define CPU "/job:localhost/replica:0/task:0/device:CPU:0"

static TFE_Context* context(void) {
  static TFE_Context* shared;
  return shared ? shared : (shared = new_context());
}

/* Deletes the handles, of which either may be NULL. */
static TFE_Op* op_on(const char* type, TFE_TensorHandle* x, TFE_TensorHandle* y) {
  TFE_Op* op;
  OK(op = TFE_NewOp(context(), type, status));
  if (x) OK(TFE_OpAddInput(op, x, status));
  if (y) OK(TFE_OpAddInput(op, y, status));
  TFE_DeleteTensorHandle(x);
  TFE_DeleteTensorHandle(y);
  return op;
}

static TFE_TensorHandle* again(TFE_TensorHandle* handle) {
  return TFE_TensorHandleCopySharingTensor(handle, status);
}

static void run_without_results(TFE_Op* op) {
  int count = 0;
  TFE_Execute(op, NULL, &count, status);
  TFE_DeleteOp(op);
}

TEST(a_handle_describes_and_shares_its_tensor) {
  TF_Tensor* tensor = FLOATS(1, 2, 3);
  void* data = TF_TensorData(tensor);
  TFE_TensorHandle *handle = handle_of(tensor), *moved;
  CHECK(TFE_TensorHandleDataType(handle) == TF_FLOAT);
  CHECK(TFE_TensorHandleNumDims(handle, status) == 1);
  CHECK(TFE_TensorHandleDim(handle, 0, status) == 3);
  CHECK(TFE_TensorHandleNumElements(handle, status) == 3);
  SAME_TEXT(TFE_TensorHandleDeviceName(handle, status), CPU);
  SAME_TEXT(TFE_TensorHandleBackingDeviceName(handle, status), CPU);
  SAME_TEXT(TFE_TensorHandleDeviceType(handle, status), "CPU");
  CHECK(TFE_TensorHandleDevicePointer(handle, status) == data);
  CHECK(TFE_TensorHandleDeviceMemorySize(handle, status) == 12);
  TFE_TensorDebugInfo* info = TFE_TensorHandleTensorDebugInfo(handle, status);
  CHECK(TFE_TensorDebugInfoOnDeviceNumDims(info) == 1);
  CHECK(TFE_TensorDebugInfoOnDeviceDim(info, 0) == 3);
  TFE_DeleteTensorDebugInfo(info);
  OK(moved = TFE_TensorHandleCopyToDevice(handle, context(), CPU, status));
  CHECK(take_float(resolve(moved)) == 1);
  tensor = resolve(handle);
  CHECK(TF_TensorData(tensor) == data && take_float(tensor) == 1);
  FAILS(TF_INVALID_ARGUMENT, TFE_TensorHandleNumDims(NULL, status));
}

TEST(an_op_infers_its_attrs_and_those_stand) {
  TFE_Op* op = op_on("Sub", handle_of(FLOATS(5, 7)), handle_of(scalar(1)));
  TFE_OpSetAttrType(op, "T", TF_INT32);
  OK(TFE_OpSetDevice(op, CPU, status));
  SAME_TEXT(TFE_OpGetDevice(op, status), CPU);
  SAME_TEXT(TFE_OpGetName(op, status), "Sub");
  CHECK(TFE_OpGetContext(op, status) == context() && TFE_OpGetFlatInputCount(op, status) == 2);
  CHECK(TFE_TensorHandleNumDims(TFE_OpGetFlatInput(op, 1, status), status) == 0);
  TF_Tensor* result = resolve(execute(op));
  HOLDS(TF_TensorData(result), float, 4, 6);
  TF_DeleteTensor(result);
}

TEST(a_list_input_comes_whole_or_one_by_one) {
  TFE_TensorHandle* items[] = {handle_of(scalar(1)), handle_of(scalar(2))};
  TFE_Op* op = op_on("AddN", NULL, NULL);
  OK(TFE_OpAddInputList(op, items, 2, status));
  CHECK(TFE_OpGetInputLength(op, "inputs", status) == 2);
  CHECK(TFE_OpGetOutputLength(op, "sum", status) == 1);
  CHECK(take_float(resolve(execute(op))) == 3);
  op = op_on("AddN", items[0], items[1]);
  TFE_OpSetAttrInt(op, "N", 2);
  TFE_OpSetAttrType(op, "T", TF_FLOAT);
  CHECK(take_float(resolve(execute(op))) == 3);
}

TEST(an_op_gives_several_results) {
  TFE_Op* op = op_on("Unpack", handle_of(FLOATS(4, 5)), NULL);
  TFE_OpSetAttrInt(op, "num", 2);
  TFE_TensorHandle* results[5];
  int count = 5;
  OK(TFE_Execute(op, results, &count, status));
  CHECK(count == 2 && take_float(resolve(results[0])) == 4 && take_float(resolve(results[1])) == 5);
  TFE_DeleteOp(op);
}

TEST(an_op_takes_each_kind_of_attr) {
  TFE_Op* op = op_on("LeakyRelu", handle_of(scalar(-4)), NULL);
  TFE_OpSetAttrFloat(op, "alpha", 0.25);
  unsigned char is_list = 1;
  CHECK(TFE_OpGetAttrType(op, "alpha", &is_list, status) == TF_ATTR_FLOAT && !is_list);
  CHECK(take_float(resolve(execute(op))) == -1);
  CHECK(TFE_OpNameGetAttrType(context(), "Conv2D", "strides", &is_list, status) == TF_ATTR_INT);
  CHECK(is_list);

  op = op_on("Cumsum", handle_of(FLOATS(1, 2)), handle_of(integer(0)));
  TFE_OpSetAttrBool(op, "reverse", 1);
  CHECK(take_float(resolve(execute(op))) == 3);

  op = op_on("Bucketize", handle_of(scalar(2.5)), NULL);
  TFE_OpSetAttrFloatList(op, "boundaries", ARRAY(float, 1, 2, 3), 3);
  op = op_on("Cast", execute(op), NULL);
  TFE_OpSetAttrType(op, "DstT", TF_FLOAT);
  op = op_on("AsString", execute(op), NULL);
  TFE_OpSetAttrString(op, "fill", "0", 1);
  OK(TFE_OpSetAttrValueProto(op, "width", PROTO("\x18\x0a"), status));
  TF_Tensor* tensor = resolve(execute(op));
  CHECK(memcmp(TF_StringGetDataPointer(TF_TensorData(tensor)), "002.0", 5) == 0);
  TF_DeleteTensor(tensor);

  op = op_on("Squeeze", handle_of(FLOATS(8)), NULL);
  TFE_OpSetAttrIntList(op, "squeeze_dims", DIMS(0));
  op = op_on("EnsureShape", execute(op), NULL);
  OK(TFE_OpSetAttrShape(op, "shape", NULL, 0, status));
  CHECK(take_float(resolve(execute(op))) == 8);

  op = op_on("Const", NULL, NULL);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  OK(TFE_OpSetAttrTensor(op, "value", tensor = scalar(6), status));
  TF_DeleteTensor(tensor);
  CHECK(take_float(resolve(execute(op))) == 6);
}

TEST(an_op_is_reset_for_another_use) {
  TFE_Op* op = op_on("Neg", handle_of(scalar(1)), NULL);
  OK(TFE_OpReset(op, "Square", NULL, status));
  TFE_TensorHandle* three = handle_of(scalar(3));
  OK(TFE_OpAddInput(op, three, status));
  TFE_DeleteTensorHandle(three);
  CHECK(take_float(resolve(execute(op))) == 9);
}

TEST(a_wrong_op_sets_its_status) {
  FAILS(TF_NOT_FOUND, TFE_NewOp(context(), "Nothing", status));
  TFE_Op* ops[] = {
      op_on("AddV2", handle_of(FLOATS(1, 2)), handle_of(FLOATS(1, 2, 3))),
      op_on("AddV2", handle_of(scalar(1)), handle_of(integer(1))),
      op_on("AddV2", handle_of(scalar(1)), NULL),
  };
  for (int i = 0; i < 3; i++) {
    TFE_TensorHandle* result;
    int count = 1;
    FAILS(TF_INVALID_ARGUMENT, TFE_Execute(ops[i], &result, &count, status));
    TFE_DeleteOp(ops[i]);
  }
  FAILS(TF_INVALID_ARGUMENT, run_without_results(op_on("Neg", handle_of(scalar(1)), NULL)));
}

TEST(a_variable_is_assigned_and_read) {
  TFE_Op* op = op_on("VarHandleOp", NULL, NULL);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  OK(TFE_OpSetAttrShape(op, "shape", NULL, -1, status));
  TFE_OpSetAttrString(op, "shared_name", "total", 5);
  TFE_TensorHandle *variable = execute(op), *values[2];
  CHECK(TFE_TensorHandleDataType(variable) == TF_RESOURCE);
  for (int i = 0; i < 2; i++) {
    const char* type = i ? "AssignAddVariableOp" : "AssignVariableOp";
    OK(run_without_results(op_on(type, again(variable), handle_of(scalar(2)))));
    op = op_on("ReadVariableOp", again(variable), NULL);
    TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
    values[i] = execute(op);
  }
  CHECK(take_float(resolve(values[0])) == 2 && take_float(resolve(values[1])) == 4);
  OK(run_without_results(op_on("DestroyResourceOp", variable, NULL)));
}

TEST(a_context_calls_its_functions) {
  TF_Function* function = square_function();
  OK(TFE_ContextAddFunction(context(), function, status));
  TF_DeleteFunction(function);
  CHECK(TFE_ContextHasFunction(context(), "square"));
  CHECK(take_float(resolve(execute(op_on("square", handle_of(scalar(3)), NULL)))) == 9);

  TFE_Op* op = op_on("PartitionedCall", NULL, NULL);
  TFE_TensorHandle* four = handle_of(scalar(4));
  OK(TFE_OpAddInputList(op, &four, 1, status));
  TFE_DeleteTensorHandle(four);
  TFE_OpSetAttrTypeList(op, "Tout", ARRAY(TF_DataType, TF_FLOAT), 1);
  TFE_OpSetAttrFunctionName(op, "f", "square", 6);
  CHECK(take_float(resolve(execute(op))) == 16);
  OK(TFE_ContextRemoveFunction(context(), "square", status));
  CHECK(!TFE_ContextHasFunction(context(), "square"));
  FAILS(TF_NOT_FOUND, TFE_NewOp(context(), "square", status));
}

TEST(a_context_has_devices_a_policy_and_an_executor) {
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_ContextOptionsSetAsync(options, 1);
  TFE_ContextOptionsSetDevicePlacementPolicy(options, TFE_DEVICE_PLACEMENT_WARN);
  TFE_Context* own;
  OK(own = TFE_NewContext(options, status));
  TFE_DeleteContextOptions(options);
  CHECK(TFE_ContextGetDevicePlacementPolicy(own) == TFE_DEVICE_PLACEMENT_WARN);
  TFE_ContextSetThreadLocalDevicePlacementPolicy(own, TFE_DEVICE_PLACEMENT_SILENT);
  CHECK(TFE_ContextGetDevicePlacementPolicy(own) == TFE_DEVICE_PLACEMENT_SILENT);
  TF_DeviceList* devices = TFE_ContextListDevices(own, status);
  SAME_TEXT(TF_DeviceListName(devices, 0, status), CPU);
  TF_DeleteDeviceList(devices);
  TFE_Executor* executor = TFE_ContextGetExecutorForThread(own);
  CHECK(TFE_ExecutorIsAsync(executor));
  OK(TFE_ExecutorWaitForAllPendingNodes(executor, status));
  TFE_DeleteExecutor(executor);
  TFE_ContextClearCaches(own);
  TFE_DeleteContext(own);
}

static void add(void* unused) {
  TFE_Op* op = op_on("AddV2", handle_of(FLOATS(1, 2)), handle_of(scalar(3)));
  CHECK(take_float(resolve(execute(op))) == 4);
}

static void* add_often(void* unused) {
  for (int i = 0; i < 200; i++) add(NULL);
  return NULL;
}

TEST(threads_share_a_context) {
  context();
  pthread_t threads[32];
  for (int i = 0; i < 32; i++) CHECK(!pthread_create(threads + i, NULL, add_often, NULL));
  for (int i = 0; i < 32; i++) pthread_join(threads[i], NULL);
}

TEST(eager_ops_do_not_leak) { check_no_leak(add, NULL, 100000); }

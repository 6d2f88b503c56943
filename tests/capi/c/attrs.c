/* Attrs come back as they were set. A node may have any attr whose name begins with "_". */
#include "helpers.h"

static TF_Graph* graph;

static TF_OperationDescription* begin(void) {
  TF_DeleteGraph(graph);
  return TF_NewOperation(graph = TF_NewGraph(), "NoOp", "node");
}

static int is(TF_Operation* node, const char* name, TF_AttrType type, int count, int total) {
  TF_AttrMetadata found;
  OK(found = TF_OperationGetAttrMetadata(node, name, status));
  return found.type == type && found.is_list == (count >= 0) && found.list_size == count &&
         found.total_size == total;
}

TEST(single_attrs_come_back) {
  TF_OperationDescription* description = begin();
  TF_SetAttrString(description, "_s", "a\0b", 3);
  TF_SetAttrInt(description, "_i", -(1LL << 40));
  TF_SetAttrFloat(description, "_f", 0.1f);
  TF_SetAttrBool(description, "_b", 1);
  TF_SetAttrType(description, "_t", TF_HALF);
  TF_SetAttrFuncName(description, "_call", "f", 1);
  OK(TF_SetAttrValueProto(description, "_p", PROTO("\x18\x07"), status));
  TF_Operation* node = finish(description).oper;

  char text[8] = "";
  int64_t number;
  float real;
  unsigned char truth;
  TF_DataType dtype;
  CHECK(is(node, "_s", TF_ATTR_STRING, -1, 3) && is(node, "_i", TF_ATTR_INT, -1, -1));
  CHECK(is(node, "_f", TF_ATTR_FLOAT, -1, -1) && is(node, "_call", TF_ATTR_FUNC, -1, -1));
  OK(TF_OperationGetAttrString(node, "_s", text, 8, status));
  OK(TF_OperationGetAttrInt(node, "_i", &number, status));
  OK(TF_OperationGetAttrFloat(node, "_f", &real, status));
  OK(TF_OperationGetAttrBool(node, "_b", &truth, status));
  OK(TF_OperationGetAttrType(node, "_t", &dtype, status));
  CHECK(memcmp(text, "a\0b", 3) == 0 && number == -(1LL << 40));
  CHECK(real == 0.1f && truth == 1 && dtype == TF_HALF);
  TF_Buffer* buffer = TF_NewBuffer();
  OK(TF_OperationGetAttrValueProto(node, "_p", buffer, status));
  CHECK(take_has(buffer, "\x18\x07"));
  FAILS(TF_INVALID_ARGUMENT, TF_OperationGetAttrInt(node, "_f", &number, status));
  FAILS(TF_INVALID_ARGUMENT, TF_OperationGetAttrMetadata(node, "_absent", status));
  CHECK(TF_OperationGetNumAttrs(node) == 7);
  OK(TF_OperationGetAttrName(node, 0, text, status));
  text[TF_OperationGetAttrNameLength(node, 0)] = 0;
  OK(TF_OperationGetAttrMetadata(node, text, status));
}

TEST(list_attrs_come_back) {
  TF_OperationDescription* description = begin();
  TF_SetAttrStringList(description, "_s", ARRAY(const void*, "ab", "cde"), ARRAY(size_t, 2, 3), 2);
  TF_SetAttrIntList(description, "_i", DIMS(1, -2, 3));
  TF_SetAttrFloatList(description, "_f", ARRAY(float, 0.5, 2), 2);
  TF_SetAttrBoolList(description, "_b", ARRAY(unsigned char, 0, 1), 2);
  TF_SetAttrTypeList(description, "_t", ARRAY(TF_DataType, TF_BOOL, TF_STRING), 2);
  TF_Operation* node = finish(description).oper;

  char storage[5];
  void* strings[2];
  size_t sizes[2];
  CHECK(is(node, "_s", TF_ATTR_STRING, 2, 5) && is(node, "_b", TF_ATTR_BOOL, 2, -1));
  OK(TF_OperationGetAttrStringList(node, "_s", strings, sizes, 2, storage, 5, status));
  CHECK(sizes[1] == 3 && memcmp(strings[1], "cde", 3) == 0);
  FAILS(TF_INVALID_ARGUMENT,
        TF_OperationGetAttrStringList(node, "_s", strings, sizes, 2, storage, 4, status));
  int64_t numbers[3] = {0};
  float reals[2];
  unsigned char truths[2];
  TF_DataType dtypes[2];
  OK(TF_OperationGetAttrIntList(node, "_i", numbers, 2, status));
  OK(TF_OperationGetAttrFloatList(node, "_f", reals, 2, status));
  OK(TF_OperationGetAttrBoolList(node, "_b", truths, 2, status));
  OK(TF_OperationGetAttrTypeList(node, "_t", dtypes, 2, status));
  HOLDS(numbers, int64_t, 1, -2, 0);
  HOLDS(reals, float, 0.5, 2);
  HOLDS(truths, unsigned char, 0, 1);
  HOLDS(dtypes, TF_DataType, TF_BOOL, TF_STRING);
}

TEST(an_empty_list_has_the_type_that_its_op_declares) {
  TF_Graph* own = TF_NewGraph();
  TF_Output x = placeholder(own, "x", TF_FLOAT);
  TF_OperationDescription* description = TF_NewOperation(own, "Bucketize", "y");
  TF_AddInput(description, x);
  TF_SetAttrFloatList(description, "boundaries", NULL, 0);
  CHECK(is(finish(description).oper, "boundaries", TF_ATTR_FLOAT, 0, -1));
  TF_DeleteGraph(own);
}

TEST(shape_attrs_come_back) {
  TF_OperationDescription* description = begin();
  TF_SetAttrShape(description, "_known", DIMS(2, -1));
  TF_SetAttrShape(description, "_unknown", NULL, -1);
  const int64_t* shapes[] = {ARRAY(int64_t, 1, 2), NULL, ARRAY(int64_t, 3)};
  TF_SetAttrShapeList(description, "_list", shapes, ARRAY(int, 2, 0, 1), 3);
  const char seven[] = "\x12\x02\x08\x07";
  OK(TF_SetAttrTensorShapeProto(description, "_proto", PROTO(seven), status));
  OK(TF_SetAttrTensorShapeProtoList(description, "_protos", ARRAY(const void*, seven),
                                    ARRAY(size_t, 4), 1, status));
  TF_Operation* node = finish(description).oper;

  int64_t storage[3], *dims[3];
  int ranks[3];
  CHECK(is(node, "_known", TF_ATTR_SHAPE, -1, 2) && is(node, "_unknown", TF_ATTR_SHAPE, -1, -1));
  CHECK(is(node, "_list", TF_ATTR_SHAPE, 3, 3));
  OK(TF_OperationGetAttrShape(node, "_known", storage, 2, status));
  HOLDS(storage, int64_t, 2, -1);
  OK(TF_OperationGetAttrShapeList(node, "_list", dims, ranks, 3, storage, 3, status));
  HOLDS(ranks, int, 2, 0, 1);
  CHECK(dims[0][1] == 2 && dims[2][0] == 3);
  TF_Buffer* buffer = TF_NewBuffer();
  OK(TF_OperationGetAttrTensorShapeProto(node, "_proto", buffer, status));
  CHECK(take_has(buffer, seven));
  OK(TF_OperationGetAttrTensorShapeProtoList(node, "_protos", &buffer, 1, status));
  CHECK(take_has(buffer, seven));
}

TEST(tensor_attrs_come_back) {
  TF_OperationDescription* description = begin();
  TF_Tensor* tensors[] = {scalar(4), FLOATS(5, 6)};
  OK(TF_SetAttrTensor(description, "_one", tensors[0], status));
  OK(TF_SetAttrTensorList(description, "_two", tensors, 2, status));
  TF_DeleteTensor(tensors[0]);
  TF_DeleteTensor(tensors[1]);
  TF_Operation* node = finish(description).oper;

  CHECK(is(node, "_two", TF_ATTR_TENSOR, 2, -1));
  OK(TF_OperationGetAttrTensor(node, "_one", tensors, status));
  CHECK(take_float(tensors[0]) == 4);
  OK(TF_OperationGetAttrTensorList(node, "_two", tensors, 2, status));
  HOLDS(TF_TensorData(tensors[1]), float, 5, 6);
  CHECK(take_float(tensors[0]) == 4 && take_float(tensors[1]) == 5);
}

TEST(a_tensor_is_read_from_its_proto) {
  TF_Buffer* message = TF_NewBufferFromString(PROTO("\x08\x01\x12\x00\x2a\x04\0\0\0\x3f"));
  TF_Tensor* tensor = scalar(0);
  OK(TF_TensorFromProto(message, tensor, status));
  CHECK(take_float(tensor) == 0.5);
  TF_DeleteBuffer(message);
}

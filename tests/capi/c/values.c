/* Status, buffers, tensors and strings. */
#include <errno.h>

#include "helpers.h"

TEST(structs_have_the_sizes_that_bindings_assume) {
  CHECK(sizeof(TF_TString) == 24 && sizeof(TF_Buffer) == 24 && sizeof(TF_Output) == 16);
  CHECK(sizeof(TF_AttrMetadata) == 32 && sizeof(TF_WhileParams) == 72);
  CHECK(strncmp(TF_Version(), "2.", 2) == 0);
}

static void count_payload(const char* key, const char* value, void* count) {
  *(int*)count += strcmp(key, "key") == 0 && strcmp(value, "second") == 0 ? 1 : 100;
}

TEST(a_status_keeps_its_code_message_and_payloads) {
  TF_Status* own = TF_NewStatus();
  CHECK(TF_GetCode(own) == TF_OK && !*TF_Message(own));
  TF_SetStatus(own, TF_ABORTED, "why");
  CHECK(TF_GetCode(own) == TF_ABORTED);
  SAME_TEXT(TF_Message(own), "why");
  TF_SetPayload(own, "key", "first");
  TF_SetPayload(own, "key", "second");
  int count = 0;
  TF_ForEachPayload(own, count_payload, &count);
  CHECK(count == 1);
  TF_SetStatusFromIOError(own, ENOENT, "path");
  CHECK(TF_GetCode(own) == TF_NOT_FOUND && strstr(TF_Message(own), "path"));
  TF_SetStatus(own, TF_OK, "lost");
  CHECK(!*TF_Message(own));
  TF_DeleteStatus(own);
  TF_DeleteStatus(NULL);
}

static int deallocations;

static void count_buffer(void* data, size_t size) { deallocations++; }

static void count_tensor(void* data, size_t size, void* argument) { deallocations++; }

TEST(a_buffer_copies_a_string_or_calls_its_deallocator) {
  char text[] = "abc";
  TF_Buffer* buffer = TF_NewBufferFromString(text, 3);
  text[0] = 'x';
  TF_Buffer content = TF_GetBuffer(buffer);
  CHECK(content.length == 3 && memcmp(content.data, "abc", 3) == 0);
  TF_DeleteBuffer(buffer);
  buffer = TF_NewBuffer();
  *buffer = (TF_Buffer){text, 3, count_buffer};
  deallocations = 0;
  TF_DeleteBuffer(buffer);
  CHECK(deallocations == 1);
}

TEST(a_tensor_describes_itself) {
  TF_Tensor* tensor = TF_AllocateTensor(TF_INT16, DIMS(2, 3), 12);
  CHECK(TF_TensorType(tensor) == TF_INT16 && TF_NumDims(tensor) == 2 && TF_Dim(tensor, 1) == 3);
  CHECK(TF_TensorElementCount(tensor) == 6 && TF_TensorByteSize(tensor) == 12);
  CHECK(TF_TensorIsAligned(tensor) && (uintptr_t)TF_TensorData(tensor) % 64 == 0);
  CHECK(TF_TensorMaybeMove(tensor) == tensor);
  TF_SetShape(tensor, DIMS(1, 6, 1));
  CHECK(TF_NumDims(tensor) == 3 && TF_Dim(tensor, 1) == 6);
  TF_DeleteTensor(tensor);
  CHECK(TF_DataTypeSize(TF_COMPLEX128) == 16 && TF_DataTypeSize(TF_BFLOAT16) == 2);
  CHECK(TF_DataTypeSize(TF_STRING) == 0 && TF_DataTypeSize(TF_RESOURCE) == 0);
}

TEST(a_new_tensor_shares_aligned_memory_and_copies_other) {
  _Alignas(64) float data[5] = {1, 2, 3, 4, 5};
  deallocations = 0;
  TF_Tensor* tensor = TF_NewTensor(TF_FLOAT, DIMS(4), data, 16, count_tensor, NULL);
  CHECK(TF_TensorData(tensor) == data && deallocations == 0 && !TF_TensorMaybeMove(tensor));
  TF_DeleteTensor(tensor);
  CHECK(deallocations == 1);
  tensor = TF_NewTensor(TF_FLOAT, DIMS(4), data + 1, 16, count_tensor, NULL);
  CHECK(deallocations == 2);
  HOLDS(TF_TensorData(tensor), float, 2, 3, 4, 5);
  TF_DeleteTensor(tensor);
  CHECK(!TF_NewTensor(TF_FLOAT, DIMS(4), data, 12, count_tensor, NULL));
}

TEST(a_bitcast_shares_memory) {
  TF_Tensor *source = FLOATS(1, 2), *target = integer(0);
  OK(TF_TensorBitcastFrom(source, TF_UINT8, target, DIMS(2, 4), status));
  CHECK(TF_TensorData(target) == TF_TensorData(source) && TF_TensorType(target) == TF_UINT8);
  FAILS(TF_INVALID_ARGUMENT, TF_TensorBitcastFrom(source, TF_UINT8, target, DIMS(7), status));
  TF_DeleteTensor(source);
  HOLDS(TF_TensorData(target), float, 1, 2);
  TF_DeleteTensor(target);
}

TEST(a_string_is_small_large_or_a_view) {
  const char* text = "a text that is longer than a small string";
  TF_TString string;
  TF_StringInit(&string);
  CHECK(TF_StringGetSize(&string) == 0);
  for (size_t size = 21; size < 25; size++) {
    TF_StringCopy(&string, text, size);
    CHECK(TF_StringGetType(&string) == (size <= 22 ? TF_TSTR_SMALL : TF_TSTR_LARGE));
    CHECK(TF_StringGetSize(&string) == size && TF_StringGetCapacity(&string) >= size);
    CHECK(TF_TString_GetSize(&string) == size);
    CHECK(memcmp(TF_TString_GetDataPointer(&string), text, size) == 0);
  }
  TF_StringAssignView(&string, text, 3);
  CHECK(TF_StringGetType(&string) == TF_TSTR_VIEW && TF_StringGetDataPointer(&string) == text);
  TF_StringDealloc(&string);
}

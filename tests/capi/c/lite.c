/* Lite's C API, on the models of tests/support/tflite_models.py. */
#include <stdarg.h>

#include "check.h"
#include "tensorflow/lite/c/c_api.h"
#include "tensorflow/lite/c/c_api_experimental.h"
#include "tensorflow/lite/delegates/xnnpack/xnnpack_delegate.h"

#define DONE(call) CHECK((call) == kTfLiteOk)
#define INPUT(index) TfLiteInterpreterGetInputTensor(interpreter, index)
#define OUTPUT TfLiteInterpreterGetOutputTensor(interpreter, 0)
#define WRITE(tensor, type, ...) \
  DONE(TfLiteTensorCopyFromBuffer(tensor, ARRAY(type, __VA_ARGS__), sizeof ARRAY(type, __VA_ARGS__)))

static char message[1000];

static void keep_message(void* place, const char* format, va_list arguments) {
  vsnprintf(place, sizeof message, format, arguments);
}

static TfLiteInterpreter* open_model(const char* path) {
  TfLiteModel* model = TfLiteModelCreateFromFile(path);
  TfLiteInterpreterOptions* options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsSetNumThreads(options, 2);
  TfLiteInterpreterOptionsSetErrorReporter(options, keep_message, message);
  TfLiteInterpreter* interpreter = TfLiteInterpreterCreate(model, options);
  CHECK(interpreter);
  TfLiteInterpreterOptionsDelete(options);
  TfLiteModelDelete(model);
  DONE(TfLiteInterpreterAllocateTensors(interpreter));
  return interpreter;
}

static TfLiteInterpreter* open_for_pairs(const char* path) {
  TfLiteInterpreter* interpreter = open_model(path);
  DONE(TfLiteInterpreterResizeInputTensor(interpreter, 0, ARRAY(int, 2), 1));
  DONE(TfLiteInterpreterAllocateTensors(interpreter));
  return interpreter;
}

static void triple(void* interpreter) {
  float results[2];
  WRITE(INPUT(0), float, 1, 3);
  DONE(TfLiteInterpreterInvoke(interpreter));
  DONE(TfLiteTensorCopyToBuffer(OUTPUT, results, sizeof results));
  HOLDS(results, float, 3, 9);
}

TEST(a_resized_model_adds) {
  TfLiteInterpreter* interpreter = open_for_pairs("tripler.tflite");
  CHECK(TfLiteInterpreterGetInputTensorCount(interpreter) == 1);
  CHECK(TfLiteInterpreterGetOutputTensorCount(interpreter) == 1);
  CHECK(TfLiteTensorType(INPUT(0)) == kTfLiteFloat32 && TfLiteTensorByteSize(INPUT(0)) == 8);
  CHECK(TfLiteTensorNumDims(OUTPUT) == 1 && TfLiteTensorDim(OUTPUT, 0) == 2);
  SAME_TEXT(TfLiteTensorName(INPUT(0)), "input");
  SAME_TEXT(TfLiteTypeGetName(kTfLiteFloat32), "FLOAT32");
  CHECK(TfLiteTensorQuantizationParams(OUTPUT).scale == 0);
  int index = TfLiteInterpreterOutputTensorIndices(interpreter)[0];
  CHECK(TfLiteInterpreterGetTensor(interpreter, index) == OUTPUT && !INPUT(1));
  triple(interpreter);
  TfLiteInterpreterDelete(interpreter);
}

TEST(a_quantized_model_adds) {
  TfLiteInterpreter* interpreter = open_for_pairs("quantized.tflite");
  TfLiteQuantizationParams params = TfLiteTensorQuantizationParams(OUTPUT);
  CHECK(TfLiteTensorType(OUTPUT) == kTfLiteUInt8 && params.scale == 0.5 && params.zero_point == 0);
  const TfLiteAffineQuantization* affine = OUTPUT->quantization.params;
  CHECK(OUTPUT->quantization.type == kTfLiteAffineQuantization);
  CHECK(affine->scale->size == 1 && affine->scale->data[0] == 0.5);
  WRITE(INPUT(0), uint8_t, 1, 3);
  DONE(TfLiteInterpreterInvoke(interpreter));
  HOLDS(TfLiteTensorData(OUTPUT), uint8_t, 3, 9);
  TfLiteInterpreterDelete(interpreter);
}

TEST(the_fields_of_a_tensor_stay_valid_between_runs) {
  CHECK(sizeof(TfLiteTensor) == 112);
  TfLiteInterpreter* interpreter = open_model("dense.tflite");
  const TfLiteTensor* y = OUTPUT;
  CHECK(y->dims->size == 2 && y->bytes == 8 && !y->is_variable && y->type == kTfLiteFloat32);
  HOLDS(y->dims_signature->data, int, -1, 2);
  float *x = INPUT(0)->data.f, *results = y->data.f;
  for (int i = 0; i < 3; i++) {
    memcpy(x, ARRAY(float, 1, 2, i), 12);
    DONE(TfLiteInterpreterInvoke(interpreter));
    HOLDS(results, float, 1 + i, 2 + i);
  }
  const TfLiteTensor* weights = TfLiteInterpreterGetTensor(interpreter, 2);
  CHECK(weights->allocation_type == kTfLiteMmapRo);
  HOLDS(weights->data.f, float, 1, 0, 1, 0, 1, 1);
  TfLiteInterpreterDelete(interpreter);
}

TEST(signatures_run_by_name) {
  TfLiteInterpreter* interpreter = open_model("two_signatures.tflite");
  CHECK(TfLiteInterpreterGetSignatureCount(interpreter) == 2);
  SAME_TEXT(TfLiteInterpreterGetSignatureKey(interpreter, 1), "add");
  CHECK(!TfLiteInterpreterGetSignatureRunner(interpreter, "absent"));
  TfLiteSignatureRunner* runner = TfLiteInterpreterGetSignatureRunner(interpreter, "add");
  CHECK(TfLiteSignatureRunnerGetInputCount(runner) == 2);
  CHECK(TfLiteSignatureRunnerGetOutputCount(runner) == 1);
  SAME_TEXT(TfLiteSignatureRunnerGetInputName(runner, 1), "b");
  SAME_TEXT(TfLiteSignatureRunnerGetOutputName(runner, 0), "y");
  DONE(TfLiteSignatureRunnerResizeInputTensor(runner, "a", ARRAY(int, 2), 1));
  DONE(TfLiteSignatureRunnerAllocateTensors(runner));
  WRITE(TfLiteSignatureRunnerGetInputTensor(runner, "a"), float, 1, 2);
  WRITE(TfLiteSignatureRunnerGetInputTensor(runner, "b"), float, 10);
  DONE(TfLiteSignatureRunnerInvoke(runner));
  HOLDS(TfLiteSignatureRunnerGetOutputTensor(runner, "y")->data.f, float, 11, 12);
  TfLiteSignatureRunnerDelete(runner);
  TfLiteInterpreterDelete(interpreter);
}

TEST(state_is_kept_until_it_is_reset) {
  TfLiteInterpreter* interpreter = open_model("running_sum.tflite");
  CHECK(TfLiteInterpreterGetVariableTensorCount(interpreter) == 1);
  const TfLiteTensor* state = TfLiteInterpreterGetVariableTensor(interpreter, 0);
  WRITE(INPUT(0), float, 2);
  for (int i = 1; i < 4; i++) {
    DONE(TfLiteInterpreterInvoke(interpreter));
    CHECK(OUTPUT->data.f[0] == -2 * i && state->data.f[0] == 2 * i && state->is_variable);
  }
  DONE(TfLiteInterpreterResetVariableTensors(interpreter));
  DONE(TfLiteInterpreterInvoke(interpreter));
  CHECK(OUTPUT->data.f[0] == -2);
  TfLiteInterpreterDelete(interpreter);
}

TEST(strings_are_counted_offsets_and_bytes) {
  TfLiteInterpreter* interpreter = open_model("string_picker.tflite");
  struct {
    int32_t count, offsets[3];
    char text[4];
  } words = {2, {16, 17, 20}, {'a', 'b', 'c', 'd'}};
  DONE(TfLiteTensorRealloc(sizeof words, INPUT(0)));
  DONE(TfLiteTensorCopyFromBuffer(INPUT(0), &words, sizeof words));
  WRITE(INPUT(1), int32_t, 1);
  DONE(TfLiteInterpreterInvoke(interpreter));
  HOLDS(OUTPUT->data.i32, int32_t, 1, 12, 15);
  CHECK(OUTPUT->bytes == 15 && memcmp(OUTPUT->data.raw + 12, "bcd", 3) == 0);
  WRITE(INPUT(1), int32_t, 5);
  CHECK(TfLiteInterpreterInvoke(interpreter) == kTfLiteError);
  TfLiteInterpreterDelete(interpreter);
}

TEST(errors_go_to_the_reporter) {
  CHECK(!TfLiteModelCreateFromFileWithErrorReporter("100%s.tflite", keep_message, message));
  CHECK(strstr(message, "100%s.tflite"));
  size_t size;
  char* content = read_file("tripler.tflite", &size);
  CHECK(!TfLiteModelCreateWithErrorReporter(content, size / 2, keep_message, message));
  TfLiteModel* model = TfLiteModelCreate(content, size);
  TfLiteInterpreter* plain = TfLiteInterpreterCreate(model, NULL);
  CHECK(plain);
  TfLiteInterpreterDelete(plain);
  TfLiteModelDelete(model);
  free(content);

  TfLiteInterpreter* interpreter = open_model("tripler.tflite");
  CHECK(TfLiteTensorCopyFromBuffer(INPUT(0), message, 3) == kTfLiteError);
  CHECK(TfLiteInterpreterCancel(interpreter) == kTfLiteError);
  DONE(TfLiteInterpreterResizeInputTensor(interpreter, 0, ARRAY(int, 5), 1));
  CHECK(TfLiteInterpreterInvoke(interpreter) == kTfLiteError && strstr(message, "llocate"));
  TfLiteInterpreterDelete(interpreter);
}

TEST(only_the_delegate_for_cpus_is_taken) {
  TfLiteXNNPackDelegateOptions settings = TfLiteXNNPackDelegateOptionsDefault();
  CHECK(settings.num_threads == 0);
  settings.num_threads = 2;
  TfLiteDelegate* delegate = TfLiteXNNPackDelegateCreate(&settings);
  TfLiteModel* model = TfLiteModelCreateFromFile("tripler.tflite");
  TfLiteInterpreterOptions* options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsSetErrorReporter(options, keep_message, message);
  TfLiteInterpreterOptionsAddDelegate(options, delegate);
  TfLiteInterpreter* interpreter = TfLiteInterpreterCreate(model, options);
  DONE(TfLiteInterpreterResizeInputTensor(interpreter, 0, ARRAY(int, 2), 1));
  DONE(TfLiteInterpreterAllocateTensors(interpreter));
  triple(interpreter);
  TfLiteInterpreterOptionsAddDelegate(options, (TfLiteDelegate*)&settings);
  CHECK(!TfLiteInterpreterCreate(model, options) && strstr(message, "delegate"));
  TfLiteInterpreterDelete(interpreter);
  TfLiteInterpreterOptionsDelete(options);
  TfLiteModelDelete(model);
  TfLiteXNNPackDelegateDelete(delegate);
}

TEST(invocations_do_not_leak) {
  TfLiteInterpreter* interpreter = open_for_pairs("tripler.tflite");
  check_no_leak(triple, interpreter, 100000);
  TfLiteInterpreterDelete(interpreter);
}

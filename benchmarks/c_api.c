/* Prints the microseconds that one step takes, as the lowest of several rounds.

       c_api SECONDS THREADS                               an eager sum of two 2x2 matrices
       c_api SECONDS THREADS MODEL FEED FETCH [LENGTH...]  a run of a SavedModel, on floats */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

static TF_Status* status;
static TF_Tensor* input;
static TF_Session* session;
static TF_Output feed, fetch;
static TFE_Context* context;
static TFE_TensorHandle* handle;

static void check(void) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

static void run_model(void) {
  TF_Tensor* result;
  TF_SessionRun(session, NULL, &feed, &input, 1, &fetch, &result, 1, NULL, 0, NULL, status);
  check();
  TF_DeleteTensor(result);
}

static void add(void) {
  TFE_TensorHandle* sum;
  int count = 1;
  TFE_Op* op = TFE_NewOp(context, "AddV2", status);
  TFE_OpAddInput(op, handle, status);
  TFE_OpAddInput(op, handle, status);
  TFE_Execute(op, &sum, &count, status);
  check();
  TFE_DeleteOp(op);
  TFE_DeleteTensorHandle(sum);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

static double lowest_time(void (*step)(void), double seconds) {
  double lowest = 1e9;
  step();
  for (double end = now() + seconds; now() < end;) {
    double start = now();
    int count = 0;
    for (; count < 3 || now() < start + 0.002; count++) step();
    double mean = (now() - start) / count;
    if (mean < lowest) lowest = mean;
  }
  return lowest;
}

static void make_input(const int64_t* dims, int rank) {
  size_t count = 1;
  for (int axis = 0; axis < rank; axis++) count *= dims[axis];
  input = TF_AllocateTensor(TF_FLOAT, dims, rank, count * sizeof(float));
  for (size_t i = 0; i < count; i++) ((float*)TF_TensorData(input))[i] = drand48();
}

static TF_Output find(TF_Graph* graph, char* name) {
  char* index = strchr(name, ':');
  if (index) *index++ = 0;
  return (TF_Output){TF_GraphOperationByName(graph, name), index ? atoi(index) : 0};
}

int main(int count, char** arguments) {
  /* A ConfigProto with intra_op_parallelism_threads. */
  const char config[] = {0x10, atoi(arguments[2])};
  status = TF_NewStatus();
  if (count == 3) {
    TFE_ContextOptions* options = TFE_NewContextOptions();
    TFE_ContextOptionsSetConfig(options, config, sizeof config, status);
    context = TFE_NewContext(options, status);
    check();
    make_input((int64_t[]){2, 2}, 2);
    handle = TFE_NewTensorHandle(input, status);
  } else {
    TF_SessionOptions* options = TF_NewSessionOptions();
    TF_SetConfig(options, config, sizeof config, status);
    TF_Graph* graph = TF_NewGraph();
    const char* tag = "serve";
    session = TF_LoadSessionFromSavedModel(options, NULL, arguments[3], &tag, 1, graph, NULL, status);
    check();
    feed = find(graph, arguments[4]);
    fetch = find(graph, arguments[5]);
    int64_t dims[count];
    for (int i = 6; i < count; i++) dims[i - 6] = atoll(arguments[i]);
    make_input(dims, count - 6);
  }
  printf("%.3f\n", 1e6 * lowest_time(session ? run_model : add, atof(arguments[1])));
  return 0;
}

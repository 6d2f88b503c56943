/* Sessions, SavedModels and checkpoints. The folder "model" holds y = 0.5 x + 2. */
#include <pthread.h>

#include "helpers.h"

typedef struct {
  TF_Graph* graph;
  TF_Session* session;
  TF_Output x, y;
} Model;

static TF_Session* load(const char* folder, const char* tag, TF_Graph* graph, TF_Buffer* meta) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session =
      TF_LoadSessionFromSavedModel(options, NULL, folder, &tag, 1, graph, meta, status);
  TF_DeleteSessionOptions(options);
  return session;
}

static Model open_model(void) {
  Model model = {.graph = TF_NewGraph()};
  OK(model.session = load("model", "serve", model.graph, NULL));
  model.x = named(model.graph, "x");
  model.y = named(model.graph, "y");
  return model;
}

static void end_model(Model model) {
  end_session(model.session);
  TF_DeleteGraph(model.graph);
}

static void run_model(void* argument) {
  Model* model = argument;
  CHECK(take_float(run(model->session, model->x, FLOATS(4), model->y)) == 4);
}

TEST(a_saved_model_runs_and_keeps_its_state) {
  TF_Graph* graph = TF_NewGraph();
  TF_Buffer* meta = TF_NewBuffer();
  TF_Session* session;
  FAILS(TF_NOT_FOUND, load("absent", "serve", graph, NULL));
  FAILS(TF_NOT_FOUND, load("model", "train", graph, NULL));
  OK(session = load("model", "serve", graph, meta));
  CHECK(take_has(meta, "serving_default"));
  TF_Output x = named(graph, "x"), y = named(graph, "y");
  TF_Tensor* result = run(session, x, FLOATS(0, 2, 4), y);
  HOLDS(TF_TensorData(result), float, 2, 3, 4);
  TF_DeleteTensor(result);
  const TF_Operation* grow = named(graph, "grown").oper;
  OK(TF_SessionRun(session, NULL, NULL, NULL, 0, NULL, NULL, 0, &grow, 1, NULL, status));
  CHECK(take_float(run(session, x, FLOATS(2), unary(graph, "Neg", "added", y))) == -5);
  end_session(session);
  TF_DeleteGraph(graph);
}

TEST(a_session_outlives_its_graph_and_a_result_its_session) {
  Model model = open_model();
  TF_DeleteGraph(model.graph);
  static float zeros[10000];
  TF_Tensor* result = run(model.session, model.x, floats(zeros, 10000), model.y);
  end_session(model.session);
  CHECK(((float*)TF_TensorData(result))[9999] == 2 && take_float(result) == 2);
}

TEST(a_failed_run_sets_its_status_and_gives_nothing) {
  Model model = open_model();
  TF_Tensor* result = (TF_Tensor*)&model;
  FAILS(TF_INVALID_ARGUMENT, TF_SessionRun(model.session, NULL, NULL, NULL, 0, &model.y, &result,
                                           1, NULL, 0, NULL, status));
  CHECK(!result);
  FAILS(TF_INVALID_ARGUMENT, run(model.session, model.x, integer(1), model.y));
  run_model(&model);
  OK(TF_CloseSession(model.session, status));
  FAILS(TF_CANCELLED, run(model.session, model.x, FLOATS(1), model.y));
  end_model(model);
}

TEST(strings_go_in_and_come_out) {
  const char* text = "longer than twenty-two bytes";
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_STRING), y = binary(graph, "Add", "y", x, x);
  TF_TString* strings = calloc(3, sizeof *strings);
  TF_StringCopy(strings, "a\0", 2);
  TF_StringAssignView(strings + 1, text, 28);
  TF_Tensor* value = TF_AllocateTensor(TF_STRING, DIMS(3), 3 * sizeof *strings);
  memcpy(TF_TensorData(value), strings, 3 * sizeof *strings);
  free(strings);
  TF_Session* session = open_session(graph);
  TF_Tensor* result;
  OK(result = run(session, x, value, y));
  strings = TF_TensorData(result);
  CHECK(TF_StringGetSize(strings) == 4 && TF_StringGetSize(strings + 1) == 56);
  CHECK(memcmp(TF_StringGetDataPointer(strings), "a\0a\0", 4) == 0);
  CHECK(memcmp(TF_StringGetDataPointer(strings + 1) + 28, text, 28) == 0);
  CHECK(TF_StringGetSize(strings + 2) == 0);
  TF_DeleteTensor(result);
  end_session(session);
  TF_DeleteGraph(graph);
}

TEST(a_feed_may_be_rewritten_between_runs) {
  Model model = open_model();
  TF_Tensor *value = FLOATS(0), *results[3];
  for (int i = 0; i < 3; i++) {
    *(float*)TF_TensorData(value) = 2 * i;
    OK(TF_SessionRun(model.session, NULL, &model.x, &value, 1, &model.y, results + i, 1, NULL, 0,
                     NULL, status));
  }
  for (int i = 0; i < 3; i++) CHECK(take_float(results[i]) == i + 2);
  TF_DeleteTensor(value);
  end_model(model);
}

TEST(a_partial_run_is_fed_in_steps) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output feeds[] = {placeholder(graph, "a", TF_FLOAT), placeholder(graph, "b", TF_FLOAT)};
  TF_Output negated = unary(graph, "Neg", "negated", feeds[0]);
  TF_Output fetches[] = {negated, binary(graph, "Mul", "y", negated, feeds[1])};
  TF_Session* session = open_session(graph);
  const char* name;
  OK(TF_SessionPRunSetup(session, feeds, 2, fetches, 2, NULL, 0, &name, status));
  for (int i = 0; i < 2; i++) {
    TF_Tensor *value = scalar(2 + i), *result;
    OK(TF_SessionPRun(session, name, feeds + i, &value, 1, fetches + i, &result, 1, NULL, 0,
                      status));
    CHECK(take_float(result) == (i ? -6 : -2));
    TF_DeleteTensor(value);
  }
  TF_DeletePRunHandle(name);
  end_session(session);
  TF_DeleteGraph(graph);
}

TEST(an_older_session_goes_by_names) {
  TF_Graph* graph = TF_NewGraph();
  unary(graph, "Neg", "y", placeholder(graph, "x", TF_FLOAT));
  TF_Buffer* graph_def = TF_NewBuffer();
  OK(TF_GraphToGraphDef(graph, graph_def, status));
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_DeprecatedSession* session;
  OK(session = TF_NewDeprecatedSession(options, status));
  OK(TF_ExtendGraph(session, graph_def->data, graph_def->length, status));
  const char *feed = "x:0", *fetch = "y:0", *name;
  TF_Tensor *value = scalar(2), *result;
  OK(TF_Run(session, NULL, &feed, &value, 1, &fetch, &result, 1, NULL, 0, NULL, status));
  CHECK(take_float(result) == -2);
  OK(TF_PRunSetup(session, &feed, 1, &fetch, 1, NULL, 0, &name, status));
  OK(TF_PRun(session, name, &feed, &value, 1, &fetch, &result, 1, NULL, 0, status));
  CHECK(take_float(result) == -2);
  TF_DeletePRunHandle(name);
  TF_DeleteTensor(value);
  OK(TF_CloseDeprecatedSession(session, status));
  OK(TF_DeleteDeprecatedSession(session, status));
  TF_DeleteSessionOptions(options);
  TF_DeleteBuffer(graph_def);
  TF_DeleteGraph(graph);
}

TEST(a_session_takes_a_config_and_lists_its_devices) {
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  FAILS(TF_INVALID_ARGUMENT, TF_SetConfig(options, "\x0a\x7f", 2, status));
  TF_Buffer* config = TF_CreateConfig(0, 0, 1);
  OK(TF_SetConfig(options, config->data, config->length, status));
  TF_Session* session;
  TF_DeviceList* devices;
  OK(session = TF_NewSession(graph, options, status));
  OK(devices = TF_SessionListDevices(session, status));
  SAME_TEXT(TF_DeviceListName(devices, 0, status), "/job:localhost/replica:0/task:0/device:CPU:0");
  SAME_TEXT(TF_DeviceListType(devices, 0, status), "CPU");
  CHECK(TF_DeviceListMemoryBytes(devices, 0, status) > 0);
  CHECK(TF_DeviceListIncarnation(devices, 0, status) != 0);
  FAILS(TF_INVALID_ARGUMENT, TF_DeviceListName(devices, TF_DeviceListCount(devices), status));
  TF_DeleteDeviceList(devices);
  end_session(session);
  TF_DeleteBuffer(config);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
}

TEST(a_checkpoint_is_read) {
  FAILS(TF_NOT_FOUND, TF_NewCheckpointReader("absent", status));
  TF_CheckpointReader* reader;
  OK(reader = TF_NewCheckpointReader("model/variables/variables", status));
  CHECK(TF_CheckpointReaderSize(reader) == 2);
  SAME_TEXT(TF_CheckpointReaderGetVariable(reader, 1), "b");
  CHECK(TF_CheckpointReaderHasTensor(reader, "a") && !TF_CheckpointReaderHasTensor(reader, "c"));
  CHECK(TF_CheckpointReaderGetVariableDataType(reader, "a") == TF_FLOAT);
  CHECK(TF_CheckpointReaderGetVariableNumDims(reader, "a") == 0);
  CHECK(take_float(TF_CheckpointReaderGetTensor(reader, "a", status)) == 0.5);
  FAILS(TF_NOT_FOUND, TF_CheckpointReaderGetTensor(reader, "c", status));
  TF_DeleteCheckpointReader(reader);
}

static void* run_often(void* argument) {
  Model* model = argument;
  for (int i = 0; i < 200; i++)
    CHECK(take_float(run(model->session, model->x, FLOATS(2 * i), model->y)) == i + 2);
  return NULL;
}

TEST(threads_share_a_session) {
  Model model = open_model();
  pthread_t threads[8];
  for (int i = 0; i < 8; i++) CHECK(!pthread_create(threads + i, NULL, run_often, &model));
  for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
  end_model(model);
}

TEST(runs_do_not_leak) {
  Model model = open_model();
  check_no_leak(run_model, &model, 100000);
  end_model(model);
}

static void run_large_and_wrong(void* argument) {
  Model* model = argument;
  static float zeros[2000];
  CHECK(take_float(run(model->session, model->x, floats(zeros, 2000), model->y)) == 2);
  FAILS(TF_INVALID_ARGUMENT, run(model->session, model->x, integer(1), model->y));
}

TEST(shared_results_and_errors_do_not_leak) {
  Model model = open_model();
  check_no_leak(run_large_and_wrong, &model, 10000);
  end_model(model);
}

TEST(a_repeated_run_checks_shapes_that_depend_on_its_data) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT), places = unary(graph, "Where", "places", x);
  TF_OperationDescription* description = TF_NewOperation(graph, "EnsureShape", "y");
  TF_AddInput(description, places);
  TF_SetAttrShape(description, "shape", DIMS(1, 1));
  TF_Output y = finish(description);
  TF_Session* session = open_session(graph);
  for (int i = 0; i < 4; i++) {
    TF_Tensor* result;
    OK(result = run(session, x, FLOATS(1 - i % 2, i % 2), y));
    HOLDS(TF_TensorData(result), int64_t, i % 2);
    TF_DeleteTensor(result);
    FAILS(TF_INVALID_ARGUMENT, run(session, x, FLOATS(1, 1), y));
  }
  end_session(session);
  TF_DeleteGraph(graph);
}

TEST(a_repeated_run_sees_wrong_data_and_results_that_grow) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output count = placeholder(graph, "count", TF_INT32);
  TF_Output lengths = binary(graph, "ExpandDims", "lengths", count, constant(graph, "0", integer(0)));
  TF_Output y = binary(graph, "Fill", "y", lengths, constant(graph, "seven", scalar(7)));
  TF_Session* session = open_session(graph);
  for (int length = 1; length < 100000; length *= 10) {
    TF_Tensor* result;
    OK(result = run(session, count, integer(length), y));
    CHECK(TF_Dim(result, 0) == length && take_float(result) == 7);
    FAILS(TF_INVALID_ARGUMENT, run(session, count, integer(-2), y));
  }
  end_session(session);
  TF_DeleteGraph(graph);
}

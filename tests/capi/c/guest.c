/* What the library leaves as it was in its host. Each test needs a process of its own. */
#define _GNU_SOURCE
#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "helpers.h"
#include "tensorflow/lite/c/c_api.h"

enum { SIDE = 256 };

/* A matmul that is large enough to be compiled and shared among two threads. */
static TF_Session* session;
static TF_Output x, y;

static void* multiply(void* unused) {
  TF_Tensor *ones = TF_AllocateTensor(TF_FLOAT, DIMS(SIDE, SIDE), 4 * SIDE * SIDE), *result;
  for (int i = 0; i < SIDE * SIDE; i++) ((float*)TF_TensorData(ones))[i] = 1;
  OK(result = run(session, x, ones, y));
  CHECK(((float*)TF_TensorData(result))[SIDE * SIDE - 1] == SIDE && take_float(result) == SIDE);
  return NULL;
}

static void* work(void* unused) {
  TF_Graph* graph = TF_NewGraph();
  x = placeholder(graph, "x", TF_FLOAT);
  y = binary(graph, "MatMul", "y", x, x);
  TF_SessionOptions* options = TF_NewSessionOptions();
  OK(TF_SetConfig(options, PROTO("\x10\x02"), status));
  OK(session = TF_NewSession(graph, options, status));
  return multiply(NULL);
}

static void ignore(int number) {}

static void read_handlers(void* handlers[NSIG]) {
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action = {0};
    sigaction(number, NULL, &action);
    handlers[number] = action.sa_handler;
  }
}

static int count_variables(void) {
  int count = 0;
  while (environ[count]) count++;
  return count;
}

TEST(signals_locale_environment_and_arithmetic_stay) {
  void *before[NSIG] = {0}, *after[NSIG] = {0};
  signal(SIGINT, SIG_DFL);
  signal(SIGTERM, ignore);
  setenv("LC_ALL", "C.UTF-8", 1);
  read_handlers(before);
  int variable_count = count_variables();
  work(NULL);
  read_handlers(after);
  CHECK(memcmp(before, after, sizeof before) == 0);
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, NULL, &blocked);
  CHECK(sigisemptyset(&blocked));
  SAME_TEXT(setlocale(LC_ALL, NULL), "C");
  CHECK(count_variables() == variable_count);
  volatile float denormal = 1e-40f;
  CHECK(denormal / 2 > 0 && fegetround() == FE_TONEAREST);
}

TEST(the_first_call_may_come_on_a_small_stack_that_then_ends) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN + 16384);
  pthread_t thread;
  CHECK(!pthread_create(&thread, &attributes, work, NULL));
  pthread_join(thread, NULL);
  multiply(NULL);
}

static void* start_tensorflow(void* unused) {
  TFE_DeleteContext(new_context());
  return NULL;
}

static void* start_lite(void* unused) {
  TfLiteModel* model = TfLiteModelCreateFromFile("tripler.tflite");
  CHECK(model);
  TfLiteModelDelete(model);
  return NULL;
}

TEST(threads_start_both_libraries_at_once) {
  pthread_t threads[8];
  for (int i = 0; i < 8; i++)
    CHECK(!pthread_create(threads + i, NULL, i % 2 ? start_lite : start_tensorflow, NULL));
  for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
}

static void* multiply_for_ever(void* unused) {
  for (;;) multiply(NULL);
  return NULL;
}

TEST(the_host_exits_while_a_run_goes_on) {
  work(NULL);
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, multiply_for_ever, NULL));
  multiply(NULL);
}

static void last_call(void) {
  multiply(NULL);
  puts("ok an_exit_handler_may_call");
}

TEST(an_exit_handler_may_call) {
  atexit(last_call);
  work(NULL);
  exit(0);
}

TEST(a_forked_child_goes_on_with_the_session) {
  work(NULL);
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, multiply_for_ever, NULL));
  for (int i = 0; i < 5; i++) {
    multiply(NULL);
    pid_t child = fork();
    if (!child) {
      alarm(60);
      for (int j = 0; j < 10; j++) multiply(NULL);
      _exit(7);
    }
    int outcome;
    CHECK(waitpid(child, &outcome, 0) == child && WIFEXITED(outcome) && WEXITSTATUS(outcome) == 7);
  }
}

/* Calls the digits library rightly and wrongly. Prints the line of each check that fails. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "digits.h"

#define CHECK(holds) ((holds) ? 0 : printf("line %d\n", __LINE__))
#define FAILS(call, status, text) CHECK((call) == (status) && strstr(digits_error(context), text))

static digits_context *context;
static float images[64][28][28];
static const digits_tensor one = {images, DIGITS_FLOAT32, 4, {1, 28, 28, 1}};
static int collisions;

static digits_status run(digits_tensor x) {
  digits_tensor y;
  return digits_run(context, 0, &x, &y);
}

static void *collide(void *unused) {
  while (!__atomic_load_n(&collisions, __ATOMIC_SEQ_CST)) {
    digits_status status = run(one);
    CHECK(status == DIGITS_OK || status == DIGITS_FAILED_PRECONDITION);
    if (status != DIGITS_OK) __atomic_store_n(&collisions, 1, __ATOMIC_SEQ_CST);
  }
  return unused;
}

static long peak_kilobytes(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

static void live_and_die(int count) {
  for (int round = 0; round < count; round++) {
    digits_tensor x = one;
    CHECK(digits_create(&context, 2, NULL) == DIGITS_OK);
    for (x.shape[0] = 1; x.shape[0] < 4; x.shape[0]++) CHECK(run(x) == DIGITS_OK);
    digits_destroy(context);
  }
}

int main(void) {
  digits_tensor x, y, z;
  CHECK(digits_create(NULL, 0, NULL) == DIGITS_INVALID_ARGUMENT);
  CHECK(digits_create(&context, -1, NULL) == DIGITS_INVALID_ARGUMENT && !context);
  CHECK(digits_create(&context, 0, "mmx") == DIGITS_INVALID_ARGUMENT && !context);
  FAILS(run(one), DIGITS_INVALID_ARGUMENT, "context is NULL");
  CHECK(digits_reset(NULL) == DIGITS_INVALID_ARGUMENT);
  digits_destroy(NULL);

  CHECK(digits_create(&context, 0, NULL) == DIGITS_OK);
  for (int is_prepared = 0; is_prepared < 2; is_prepared++) {
    FAILS(digits_run(context, 1, &one, &y), DIGITS_INVALID_ARGUMENT, "no signature");
    FAILS(digits_run(context, -1, &one, &y), DIGITS_INVALID_ARGUMENT, "no signature");
    FAILS(digits_run(context, 0, NULL, &y), DIGITS_INVALID_ARGUMENT, "inputs are NULL");
    FAILS(digits_run(context, 0, &one, NULL), DIGITS_INVALID_ARGUMENT, "outputs are NULL");
    x = one, x.dtype = DIGITS_UINT8;
    FAILS(run(x), DIGITS_INVALID_ARGUMENT, "'image' takes float32");
    x = one, x.data = NULL;
    FAILS(run(x), DIGITS_INVALID_ARGUMENT, "has no data");
    x = one, x.rank = 9;
    FAILS(run(x), DIGITS_INVALID_ARGUMENT, "out of range");
    x = one, x.shape[0] = -1;
    FAILS(run(x), DIGITS_INVALID_ARGUMENT, "out of range");
    x = one, x.shape[0] = INT64_MAX;
    FAILS(run(x), DIGITS_INVALID_ARGUMENT, "out of range");
    x = one, x.shape[1] = 27;
    FAILS(run(x), DIGITS_INVALID_ARGUMENT, ", 28, 28, 1]");
    CHECK(run(one) == DIGITS_OK && !*digits_error(context));
  }

  float first[10];
  x = one, x.shape[0] = 64;
  CHECK(digits_run(context, 0, &one, &y) == DIGITS_OK);
  memcpy(first, y.data, sizeof first);
  CHECK(digits_run(context, 0, &x, &z) == DIGITS_OK && z.data != y.data);
  CHECK(z.dtype == DIGITS_FLOAT32 && z.rank == 2 && z.shape[0] == 64 && z.shape[1] == 10);
  CHECK(!memcmp(first, y.data, sizeof first));

  pthread_t other;
  pthread_create(&other, NULL, collide, NULL);
  collide(NULL);
  pthread_join(other, NULL);
  CHECK(run(one) == DIGITS_OK);
  digits_destroy(context);

  live_and_die(20);
  long peak = peak_kilobytes();
  live_and_die(100);
  CHECK(peak_kilobytes() < peak + 1000);

  /* These images fit within the limit, but their working memory does not. */
  struct rlimit limit = {1L << 30, 1L << 30};
  CHECK(digits_create(&context, 1, NULL) == DIGITS_OK && !setrlimit(RLIMIT_AS, &limit));
  x = one, x.shape[0] = 65536, x.data = calloc(65536, sizeof *images);
  FAILS(run(x), DIGITS_RESOURCE_EXHAUSTED, "not enough memory");
  CHECK(run(one) == DIGITS_OK);
  digits_destroy(context);
  return 0;
}

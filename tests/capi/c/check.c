#include "check.h"

#include <pthread.h>
#include <setjmp.h>
#include <unistd.h>

static struct {
  const char* name;
  void (*run)(void);
} tests[256];
static int test_count;
static jmp_buf after_test;
static pthread_t main_thread;

void add_test(const char* name, void (*run)(void)) {
  tests[test_count].name = name;
  tests[test_count++].run = run;
}

void fail(const char* file, int line, const char* claim, const char* detail) {
  printf("%s:%d: %s %s\n", strrchr(file, '/') + 1, line, claim, detail);
  if (!pthread_equal(pthread_self(), main_thread)) exit(1);
  longjmp(after_test, 1);
}

char* read_file(const char* path, size_t* size) {
  FILE* file = fopen(path, "rb");
  CHECK(file);
  fseek(file, 0, SEEK_END);
  *size = ftell(file);
  rewind(file);
  char* content = malloc(*size);
  CHECK(fread(content, 1, *size, file) == *size);
  fclose(file);
  return content;
}

static long resident_bytes(void) {
  long pages = 0;
  FILE* file = fopen("/proc/self/statm", "r");
  CHECK(fscanf(file, "%*d %ld", &pages) == 1);
  fclose(file);
  return pages * sysconf(_SC_PAGESIZE);
}

void check_no_leak(void (*step)(void*), void* argument, int count) {
  /* Free memory hides a leak for a while and caches fill slowly, so both halves count. */
  for (int i = 0; i < count / 2; i++) step(argument);
  long before = resident_bytes();
  for (int i = 0; i < count / 2; i++) step(argument);
  long growth = resident_bytes() - before;
  if (growth > 400000) printf("grew by %ld bytes\n", growth);
  CHECK(growth <= 400000);
}

static int passes(void (*run)(void)) {
  if (setjmp(after_test)) return 0;
  run();
  return 1;
}

int main(int count, char** names) {
  int failures = 0;
  main_thread = pthread_self();
  setvbuf(stdout, NULL, _IOLBF, 0);
  for (int i = 0; i < test_count; i++) {
    int is_wanted = count == 1;
    for (int j = 1; j < count; j++) is_wanted |= strcmp(names[j], tests[i].name) == 0;
    if (!is_wanted) continue;
    int has_passed = passes(tests[i].run);
    printf("%s %s\n", has_passed ? "ok" : "FAILED", tests[i].name);
    failures += !has_passed;
  }
  return failures != 0;
}

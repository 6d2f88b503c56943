/* A small test runner. The program runs the tests that its arguments name, or all of them. */
#ifndef CHECK_H
#define CHECK_H

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void add_test(const char* name, void (*run)(void));
_Noreturn void fail(const char* file, int line, const char* claim, const char* detail);
char* read_file(const char* path, size_t* size);
/* Repeats a step, and fails if the process grows by as much as one small block for each. */
void check_no_leak(void (*step)(void*), void* argument, int count);

#define TEST(name)                                                            \
  static void name(void);                                                     \
  __attribute__((constructor)) static void add_##name(void) { add_test(#name, name); } \
  static void name(void)
#define CHECK(...) ((__VA_ARGS__) ? (void)0 : fail(__FILE__, __LINE__, #__VA_ARGS__, ""))
#define SAME_TEXT(found, wanted) CHECK(strcmp(found, wanted) == 0)
#define ARRAY(type, ...) ((type[]){__VA_ARGS__})
#define HOLDS(data, type, ...) \
  CHECK(memcmp(data, ARRAY(type, __VA_ARGS__), sizeof ARRAY(type, __VA_ARGS__)) == 0)

#endif

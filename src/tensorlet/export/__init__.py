"""Makes a model into a C library that needs no Python, LLVM or tensorlet."""

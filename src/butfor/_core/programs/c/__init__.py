"""C and C++ as subjects: compiled by clang to WebAssembly, which is then run on terms."""

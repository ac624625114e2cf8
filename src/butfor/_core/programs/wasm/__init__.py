"""Symbolic execution of WebAssembly, as clang writes it."""

"""The checker of certificates: a second, plain way to bound the rate, apart from `certify`.

Start at `examination`. `certificate` has the format, and `claims` the bounds.
The checker takes the model's graph, the schema and the variants as the definition of the question,
with the assumed error of library functions. It shares `runtime.kernels` with the engines, which
compiles loops and bounds nothing.
"""

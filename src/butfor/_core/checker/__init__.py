"""The checker of certificates: a second, plain way to bound the rate, apart from `certify`.

Start at `examination`. `certificate` has the format, `cover` the partition, `claims` the bounds.
The checker takes the model's graph, the schema and the variants as the definition of the question,
and nothing else from the rest of butfor.
"""

"""A dual network for other verifiers: the network as ONNX, and the question in VNN-LIB."""

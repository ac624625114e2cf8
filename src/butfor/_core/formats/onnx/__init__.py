"""ONNX models: networks, and the pipelines of scikit-learn in the operators of ai.onnx.ml."""

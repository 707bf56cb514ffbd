"""Running a model file. Only ONNX Runtime is used here, never torch."""

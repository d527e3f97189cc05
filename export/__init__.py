"""Making models: data, clot synthesis, training, ONNX export and evaluation."""

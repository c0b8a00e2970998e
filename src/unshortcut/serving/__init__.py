"""Run a model outside PyTorch: with ONNX Runtime or OpenVINO."""

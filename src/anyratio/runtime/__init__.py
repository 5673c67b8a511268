"""Process resources, JIT compilation, atomic writes and ONNX Runtime sessions."""

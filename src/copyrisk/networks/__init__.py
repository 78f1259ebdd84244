"""Storing a network, and writing it as ONNX."""

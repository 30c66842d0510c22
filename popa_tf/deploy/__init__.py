"""Export of a policy as an ONNX or LiteRT model that maps unscaled states to powers in watts."""

"""Making ONNX files: converting from torch, joining graphs and quantising them."""

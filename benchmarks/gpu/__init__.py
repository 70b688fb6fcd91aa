"""The workloads by which a GPU is judged, beside PyTorch on the same card: python -m benchmarks.gpu"""

"""Where PyTorch has no hook for the built-in NPU. The `runtime` and `device` tables name these."""

"""Where PyTorch has no hook for the built-in NPU. The `device` table names each of these."""

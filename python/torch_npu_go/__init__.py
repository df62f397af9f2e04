"""Run PyTorch on npu and hccl."""

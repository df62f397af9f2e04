"""torch's multi-process test cases, on npu and hccl."""

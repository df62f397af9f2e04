"""The built-in `npu` device and `hccl` backend. `install` registers them with torch."""

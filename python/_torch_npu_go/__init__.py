"""The half of torch_npu_go that can be imported without activating anything.

It holds the Go core and the entry points that torch, pytest and the shell load
on their own. Nothing here imports torch or torch_npu_go at the top level.
"""

"""What the stand-ins for flash_attn, apex, xformers and pynvml compute.

Only public names of torch and torch_npu are used here, so all of it serves a real card.
patches/table_stand_ins.go says under which module each name is found.
"""

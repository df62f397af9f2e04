class AscendWarning(UserWarning):
    """A line of the user's works here, but an Ascend card would treat it otherwise."""

    __module__ = "torch_npu_go"

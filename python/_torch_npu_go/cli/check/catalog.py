"""What `check` can say of a line. The rules about a card's ops come from Go: see sights.py."""

from typing import NamedTuple


class Rule(NamedTuple):
    name: str  # appears in reports
    problem: str
    remedy: str
    is_note: bool = False  # it is printed, but there is nothing to mend
    source: str = ""


Breach = tuple[int, Rule]  # with its line


class Fault(Exception):
    """Why a file, or a part of one, cannot be checked."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.reason, self.line = reason, line or 1


DEVICE_TEXT = Rule(
    "device_text",
    'This looks for "cuda" in the name of a device, which reads "npu".',
    'Test `device.type == "cuda"` or `tensor.is_cuda`, which the mapping answers.',
)
BACKEND_NAME = Rule(
    "backend_name",
    'This compares the backend\'s name with "nccl", but it reads "hccl".',
    'Accept both, as in `get_backend() in ("nccl", "hccl")`.',
)
BOUND_EARLY = Rule(
    "bound_early",
    "This binds a name before torch_npu_go is imported, so it keeps CUDA's version.",
    "Import torch_npu_go first.",
)
KERNEL = Rule(
    "kernel",
    "This builds a kernel for a GPU, which an NPU cannot run.",
    "Give the NPU a path made of PyTorch ops, or of torch_npu's fused ops.",
)
TRITON = Rule(
    "triton",
    "A card runs a Triton kernel only with triton-ascend, whose compiler may refuse it.",
    "Install triton-ascend in place of triton, or give the NPU a path made of PyTorch ops.",
)
CUDA_VERSION = Rule(
    "cuda_version",
    "This depends on the CUDA that torch was built with, which says nothing of the NPU.",
    "Ask torch.cuda.is_available(), or test for the feature that is needed.",
)
NVIDIA_TOOL = Rule(
    "nvidia_tool",
    "This uses one of NVIDIA's tools or libraries, which an Ascend host lacks.",
    "Skip it there. torch.cuda tells of devices and memory, and so does Ascend's npu-smi.",
)
CUDA_MODULE = NVIDIA_TOOL._replace(remedy="Load CANN's environment there instead.")
UNMAPPED = Rule(
    "unmapped",
    "This part of CUDA's interface has no counterpart on an NPU, and still needs a GPU.",
    "Skip it where torch.npu.is_available(). torch.cuda's memory figures and c10d work there.",
)
CUDA_BUILD = Rule(
    "cuda_build",
    "This installs CUDA, or a package's build for it, which an Ascend host cannot use.",
    "Install the CPU build there. Beside PyTorch's, install the torch-npu of the same release.",
)
GPU_CONTAINER = Rule(
    "gpu_container",
    "This asks for NVIDIA's image or container runtime.",
    "Start from an image that has CANN, and give it the host's driver and /dev/davinci* devices.",
)

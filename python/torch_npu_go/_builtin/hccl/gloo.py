"""Connects two ranks on different hosts, with a Gloo group of their own."""

import datetime
import os
import socket
import time
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import Store

_ops = torch.ops._torch_npu_go
_SLOWEST_POLL_SECONDS = 0.05


def dial(boxed_carrier: torch.ScriptObject, group_id: int, name: str, timeout_ms: int) -> None:
    """Block until the peer has dialled too, and leave the Gloo backend in the carrier."""
    if not dist.is_gloo_available():
        raise RuntimeError("hccl needs Gloo between hosts, and this build of torch has none")
    carrier = dist.ProcessGroup.unbox(boxed_carrier)
    gloo: Any = dist.ProcessGroupGloo
    options = gloo._Options()
    options._devices = [_device()]
    options._threads = 1  # send and recv use none
    options._timeout = datetime.timedelta(milliseconds=timeout_ms)
    store = _PollingStore(group_id, name)
    backend = gloo(store, carrier.rank(), 2, options)
    carrier._register_backend(torch.device("cpu"), dist.ProcessGroup.BackendType.GLOO, backend)


class _PollingStore(Store):
    """The group's store, without its blocking wait.

    That wait would lock out the other pairs that are connecting, which can deadlock a ring of
    them, and nothing could end it. These calls raise once the group has failed or been closed.
    """

    def __init__(self, group_id: int, prefix: str) -> None:
        super().__init__()
        self._group_id = group_id
        self._prefix = prefix

    def set(self, key: str, value: Any) -> None:
        _ops.hccl_store_set(self._group_id, f"{self._prefix}/{key}", bytes(value).hex())

    def get(self, key: str) -> bytes:
        pause = 0.001
        while (value := _ops.hccl_store_find(self._group_id, f"{self._prefix}/{key}")) is None:
            time.sleep(pause)
            pause = min(2 * pause, _SLOWEST_POLL_SECONDS)
        return bytes.fromhex(value)

    def wait(self, keys: Sequence[str], timeout: object = None) -> None:
        for key in keys:
            self.get(key)


def _device() -> Any:
    """Choose where Gloo listens: as the user says, or else on the way to the master."""
    gloo: Any = dist.ProcessGroupGloo
    if address := os.environ.get("HCCL_IF_IP", "").strip():
        return gloo.create_device(hostname=address)
    if pattern := os.environ.get("HCCL_SOCKET_IFNAME", "").strip():
        names = [name for _, name in socket.if_nameindex()]
        return gloo.create_device(interface=choose_interface(pattern, names))
    if interfaces := os.environ.get("GLOO_SOCKET_IFNAME", "").strip():
        return gloo.create_device(interface=interfaces.split(",")[0].strip())
    if address := _address_towards(os.environ.get("MASTER_ADDR", "")):
        return gloo.create_device(hostname=address)
    return gloo.create_default_device()


def choose_interface(pattern: str, names: Sequence[str]) -> str:
    """Apply HCCL_SOCKET_IFNAME: prefixes, or exact names after `=`, or all others after `^`."""
    negated, exact = pattern.startswith("^"), pattern.removeprefix("^").startswith("=")
    words = [word.strip() for word in pattern.lstrip("^=").split(",") if word.strip()]
    chosen = [n for n in names if negated != (n in words if exact else n.startswith(tuple(words)))]
    if not chosen:
        raise ValueError(f"HCCL_SOCKET_IFNAME={pattern!r} matches none of {', '.join(names)}")
    return min(chosen, key=lambda name: (name == "lo", name.startswith("docker"), name))


def _address_towards(host: str) -> str:
    """The local address of the route to a host, or "". Connecting over UDP sends nothing."""
    try:
        family, kind, _, _, target = socket.getaddrinfo(host, 1, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.connect(target)
            return str(probe.getsockname()[0])
    except OSError:
        return ""

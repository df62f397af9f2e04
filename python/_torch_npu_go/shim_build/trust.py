"""Tells whether a cached file is still what was compiled, and whether others could change it."""

import grp
import hashlib
import os
import pwd
import stat
from pathlib import Path

OTHERS_WRITE = stat.S_IWGRP | stat.S_IWOTH
_SEAL_BYTES = hashlib.sha256().digest_size


def seal(finished: Path, name: str) -> None:
    """Append a hash of the name and the content. Linkers and loaders ignore what trails a file."""
    with finished.open("r+b") as file:
        file.write(_hash(name, file.read()))
        file.flush()
        os.fchmod(file.fileno(), os.fstat(file.fileno()).st_mode & 0o777 & ~OTHERS_WRITE)
        os.fsync(file.fileno())


def fault_of_file(path: Path) -> str | None:
    """Why a file that exists may not be used."""
    status = path.lstat()
    if not stat.S_ISREG(status.st_mode):
        return f"{path} is not a plain file"
    if not _is_trusted(status.st_uid):
        return f"{path} belongs to another user (uid {status.st_uid})"
    if status.st_mode & OTHERS_WRITE:
        return f"others can write to {path}"
    content = path.read_bytes()
    if content[-_SEAL_BYTES:] != _hash(path.name, content[:-_SEAL_BYTES]):
        return f"{path} is damaged"
    return None


def fault_of_folder(path: Path, *, may_be_sticky: bool) -> str | None:
    """How another user could replace what we keep in a folder."""
    status = path.lstat()
    if not _is_trusted(status.st_uid):
        return f"{path} belongs to another user (uid {status.st_uid})"
    if may_be_sticky and status.st_mode & stat.S_ISVTX:
        return None
    is_shared_with_group = status.st_mode & stat.S_IWGRP and not _has_private_group(path, status)
    if status.st_mode & stat.S_IWOTH or is_shared_with_group:
        return f"others can write to {path}"
    return None


def _hash(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def _is_trusted(owner: int) -> bool:
    # A sandbox's user namespace shows the host's root under another number.
    return owner in (0, os.geteuid()) or owner == os.stat("/proc").st_uid


def _has_private_group(path: Path, status: os.stat_result) -> bool:
    """Whether the group is the owner's alone, as on systems whose umask is 002."""
    try:
        owner, group = pwd.getpwuid(status.st_uid), grp.getgrgid(status.st_gid)
    except KeyError:
        return False
    if group.gr_name != owner.pw_name or set(group.gr_mem) - {owner.pw_name}:
        return False
    try:
        # With an access list, the group's bits stand for everyone on the list.
        return "system.posix_acl_access" not in os.listxattr(path)
    except OSError:  # the file system has none
        return True

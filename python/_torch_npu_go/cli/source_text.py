"""Reads a file of source, however it was saved."""

import codecs
import contextlib
import io
import os
import re
import tokenize

COMMENT = re.compile(r"(?<!\S)#.*")  # as in pip's lists, YAML and the shell
_LARGEST_FILE = 8 << 20  # its tree takes some hundred times as much memory
# UTF-32's marks come first, because one of them begins with UTF-16's.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((codecs.BOM_UTF8,), "utf-8-sig"),
)


class TooLargeError(ValueError):
    pass


def read(path: str, largest: int = _LARGEST_FILE) -> str:
    """Lines end in a line feed."""
    with open(path, "rb") as file:
        data = b"" if os.path.getsize(path) > largest else file.read(largest + 1)
    if max(len(data), os.path.getsize(path)) > largest:  # a pipe has no size
        raise TooLargeError(f"it is larger than {largest >> 20} MiB")
    return re.sub(r"\r\n?", "\n", _decode(data)).rstrip("\x1a")


def _decode(data: bytes) -> str:
    for marks, encoding in _MARKS:
        if data.startswith(marks):
            return data.decode(encoding, errors="replace")
    if 0 in data[:2]:
        return data.decode("utf-16-le" if data[0] else "utf-16-be", errors="replace")
    with contextlib.suppress(SyntaxError, UnicodeError, LookupError):
        return data.decode(tokenize.detect_encoding(io.BytesIO(data).readline)[0])
    # Only ASCII matters to the rules, so a wrong guess is harmless if it keeps quotes and
    # backslashes as they are. In GBK a backslash can be the second half of a character.
    with contextlib.suppress(UnicodeError):
        return data.decode("gb18030")
    return data.decode("utf-8", errors="replace")

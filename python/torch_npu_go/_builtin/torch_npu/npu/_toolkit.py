"""The version of the vendor's toolkit, where one is installed."""

import os
import re
from pathlib import Path


def version() -> str:
    """The `version=` of the toolkit under ASCEND_HOME_PATH, else an empty string."""
    home = os.environ.get("ASCEND_HOME_PATH", "").strip()
    for pattern in ("ascend_*_install.info", "*/ascend_*_install.info") if home else ():
        for info in sorted(Path(home).glob(pattern)):
            try:
                text = info.read_text(errors="replace")
            except OSError:
                continue
            if match := re.search(r"^version=(.+)$", text, re.MULTILINE):
                return match[1].strip()
    return ""

"""Changes one of torch's own tables, reversibly."""

import contextlib
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def holding_items(table: dict[Any, Any], items: dict[Any, Any]) -> Iterator[None]:
    """Store the items until the block ends. What others store meanwhile stays."""
    replaced = {key: table[key] for key in items if key in table}
    table.update(items)
    try:
        yield
    finally:
        for key in items.keys() - replaced.keys():
            table.pop(key, None)
        table.update(replaced)

"""A Driver's LRU caches.

functools' cache is written in C, so neither Ctrl-C nor another thread finds it half changed. It cannot
replace a value, so it holds entries, which their users fill.
"""

import functools
from collections.abc import Hashable
from typing import Any

from ...opencl.driver import Driver


class Entry:
    value: Any = None
    on_eviction: object = None  # a weak reference to the entry, whose callback runs when the cache drops it

    def clear(self) -> None:
        self.value = None


def entry_for(driver: Driver, cache: str, size: int, key: Hashable) -> Entry:
    """A new entry is empty, and evicts the one that was used longest ago if there are `size` already."""
    if cache not in driver.runtime.memo:
        driver.runtime.memo[cache] = functools.lru_cache(size)(lambda _: Entry())
    entry: Entry = driver.runtime.memo[cache](key)
    return entry

import gc
import weakref

from puzzlelib.kernels.launch.lru import entry_for


class Owner:
    def __init__(self):
        self.runtime, self.memo = self, {}


def test_the_entry_that_was_used_longest_ago_is_evicted_at_once():
    owner, evicted = Owner(), []
    for key in "abac":
        entry = entry_for(owner, "letters", 2, key)
        entry.value = (entry.value or "") + key
        entry.on_eviction = weakref.ref(entry, lambda _, key=key: evicted.append(key))
    assert evicted == ["b"]
    assert [entry_for(owner, "letters", 2, key).value for key in "acb"] == ["aa", "c", None]


def test_a_cache_does_not_keep_its_driver():
    owner = Owner()
    entry_for(owner, "owners", 2, 0).value = owner
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None

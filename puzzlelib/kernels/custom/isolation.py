"""Keeping the names in a user's OpenCL C and those of our headers out of each other's way."""

import re

_MACROS = re.compile(r"#\s*define\s+(\w+)")
_DECLARED = re.compile(r"INLINE (?:__attribute__\S+ )?\S+ (\w+)\(|\n\} (\w+);|typedef .* (\w+);")
_PASTED = re.compile(r"(read|write|store)_(u?char|short|int|long|float|double)")  # by DEFINE_ACCESS


def joined_apart(theirs: str, ours: str) -> str:
    """Their text comes first and sees nothing of ours. Ours sees only their names that start with user_.

    Between the two, their macros end, and those of our functions and types that they also name are renamed.
    """
    declared = {"".join(groups) for groups in _DECLARED.findall(ours)}
    words = {word for word in re.findall(r"\w+", theirs) if not word.startswith("user_")}
    shared = sorted(word for word in words if word in declared or _PASTED.fullmatch(word))
    ended = [f"#undef {name}" for name in _MACROS.findall(theirs)]
    return "\n".join([theirs, *ended, *(f"#define {name} puzzlelib_{name}" for name in shared), ours])

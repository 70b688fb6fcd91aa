"""Placing a compiler's messages in the files and expressions that make up a program."""

import re

_DIRECTIVE = re.compile(r'#line (\d+) "(.*)"')
# What NVIDIA, Apple, Mesa and ROCm call the whole program. NVIDIA's logs use it even after a #line.
_IN_PROGRAM = re.compile(r"^(?:<kernel>|<program source>|input\.cl|.*[/\\]CompileSource):(\d+)(?=:)", re.M)


def located(log: str, source: str) -> str:
    """`log`, with each line number of the whole `source` replaced by the place that #line gives it."""
    lines = source.split("\n")

    def place(match: re.Match[str]) -> str:
        number = int(match[1])
        earlier = lines[: number - 1] if 0 < number <= len(lines) else []
        for distance, line in enumerate(reversed(earlier)):
            if directive := _DIRECTIVE.match(line):
                return f"{directive[2]}:{int(directive[1]) + distance}"
        return match[0]

    return _IN_PROGRAM.sub(place, log)

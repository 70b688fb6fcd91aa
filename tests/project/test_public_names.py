"""What is exported is a promise. A line of public-names.txt may be added, or gain an optional argument."""

import builtins
from pathlib import Path

import puzzlelib
from docs.reference import public_entries
from puzzlelib.cli import make_parser

PINNED = Path(__file__).with_name("public-names.txt")


def lines():
    for package, entries in public_entries().items():
        for entry in entries:
            yield f"{package}.{entry.name}{entry.signature}"
            yield from (f"{package}.{entry.name}.{each.name}{each.signature}" for each in entry.members)
    (commands,) = (action.choices for action in make_parser()._actions if action.choices)
    for command, parser in commands.items():
        for action in parser._actions[1:]:
            yield " ".join(
                ["puzzlelib", command, *(action.option_strings or [action.dest]), *(action.choices or ())]
            )


def test_exported_names_signatures_and_flags():
    pinned, current = set(PINNED.read_text(encoding="utf-8").splitlines()), set(lines())
    assert sorted(pinned - current) == [], "programs that use these would break"
    assert sorted(current - pinned) == [], "add these to public-names.txt, if they are meant to stay for good"


def test_importing_all_hides_no_further_built_in():
    assert set(puzzlelib.__all__) & set(vars(builtins)) == {"compile"}

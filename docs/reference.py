"""Writes api.md from the docstrings: python -m docs.reference"""

import dataclasses
import enum
import importlib
import inspect
import itertools
import pkgutil
import re
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).with_name("api.md")
PACKAGES = "", ".modules", ".modules.init", ".functional", ".costs", ".optim", ".optim.lr_scheduler"
PACKAGES += ".optim.swa_utils", ".vision", ".models", ".data", ".kernels", ".miopen", ".errors", ".compat"
# What calls return. Users get these, and neither import nor make them.
RETURNED = "training.meter.Epoch training.meter.Metrics opencl.pool.Pool opencl.profiler.Profile"
RETURNED += " opencl.profiler.Launch kernels.probes.timing.Timing tuner.report.Report modules.hooks.Handle"
RETURNED += " models.pretrained.Classifier miopen.algorithms.Algorithm"
_HEAD = """# API reference

These are the public names, which later releases keep working. `make reference` writes this page from the
docstrings. A class shows the members that it adds to its public base, and **Results** has what calls return.
"""


class Entry(NamedTuple):
    name: str
    signature: str
    text: str
    members: tuple["Entry", ...] = ()


class _Shown(str):
    __repr__ = str.__str__


def _default(value):
    if value is inspect.Parameter.empty:
        return value
    if isinstance(value, enum.Enum):
        return _Shown(f"{type(value).__name__}.{value.name}")
    return _Shown(value.__name__ if callable(value) else re.sub(r" at 0x\w+", "", repr(value)))


def _signature(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return ""
    plain = [
        each.replace(annotation=each.empty, default=_default(each.default))
        for each in parameters
        if each.name not in ("self", "cls") and each.name[0] != "_"
    ]
    return str(inspect.Signature(plain))


def _text(value):
    """Its own docstring, and not one that Python made up."""
    text = vars(value).get("__doc__") if inspect.isclass(value) else value.__doc__
    is_made_up = not text or text.startswith(
        (f"{getattr(value, '__name__', '')}(", "Alias for field", "partial(")
    )
    return "" if is_made_up else inspect.cleandoc(text)


def _members(kind, public):
    if issubclass(kind, enum.Enum):
        return tuple(Entry(name, "", "") for name in kind.__members__)
    bases = [
        base for base in kind.__mro__[1:] if base in public or not base.__module__.startswith("puzzlelib")
    ]
    own = [base for base in kind.__mro__ if not any(base in each.__mro__ for each in bases)]
    names = {name for base in own for name in vars(base)} - {name for base in bases for name in dir(base)}
    names |= {"forward"} & {name for base in own for name in vars(base)}
    names |= {name for base in own for name in vars(base).get("__annotations__", ())}
    entries = []
    for name in sorted(name for name in names if name[0] != "_"):
        member = inspect.getattr_static(kind, name, None)
        if inspect.isroutine(member) and callable(getattr(kind, name)):
            entries.append(Entry(name, _signature(getattr(kind, name)), _text(getattr(kind, name))))
        else:
            entries.append(Entry(name, "", _text(member) if isinstance(member, property) else ""))
    return tuple(entries)


def _names_of(package):
    return [*package.__all__, *getattr(package, "_ALSO_BUILT_IN", ())]


def public_entries():
    """For each package, its exported names."""
    packages = [importlib.import_module(f"puzzlelib{name}") for name in PACKAGES]
    values = {
        package.__name__: {name: vars(package).get(name) for name in _names_of(package)}
        for package in packages
    }
    public = [value for each in values.values() for value in each.values() if inspect.isclass(value)]

    def entry(name, value):
        if inspect.isclass(value):
            is_made = not issubclass(value, enum.Enum | Exception)
            return Entry(name, _signature(value) * is_made, _text(value), _members(value, public))
        if callable(value) and not dataclasses.is_dataclass(value):
            return Entry(name, _signature(value), _text(value))
        return Entry(name, "", "")

    entries = {package: [entry(*item) for item in each.items()] for package, each in values.items()}
    returned = [pkgutil.resolve_name(f"puzzlelib.{name}") for name in RETURNED.split()]
    return entries | {"Results": [entry(kind.__name__, kind)._replace(signature="") for kind in returned]}


def page():
    parts = [_HEAD]
    for package, entries in public_entries().items():
        parts.append(f"## {package}\n")
        if package.endswith("compat"):
            parts.append(
                "Its other names are the original's: see [Moving over](moving.md#opencl-level-calls).\n"
            )
            entries = [each for each in entries if each.name == "load_hdf"]
        # The 1d to 4d forms of a layer share a section.
        for _, group in itertools.groupby(entries, lambda each: re.sub(r"[1-4]d$", "", each.name)):
            group = [each for each in group if each.signature or each.text or each.members]
            parts += _section(group) if group else []
    return "\n".join(parts)


def _section(group):
    yield f"### {', '.join(each.name for each in group)}\n"
    for signature, alike in itertools.groupby(group, lambda each: each.signature):
        if signature:
            yield f"`{next(alike).name}{signature}`\n"
    if text := max((each.text for each in group), key=len):
        yield f"{_escaped(text)}\n"
    members = [each for each in group[0].members if each != Entry("forward", "(x)", "")]
    lines = [
        f"- `{each.name}{each.signature}`: {' '.join(each.text.split())}" for each in members if each.text
    ]
    if bare := [f"`{each.name}{each.signature}`" for each in members if not each.text]:
        lines.append(f"- {', '.join(bare)}")
    if lines:
        yield "\n".join(map(_escaped, lines)) + "\n"


def _escaped(text):
    """Stars and brackets in formulas are no Markdown."""
    return re.sub(
        r"(`[^`]*`|^    .*)|([*<]|(?<=\])\()", lambda found: found[1] or f"\\{found[2]}", text, flags=re.M
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

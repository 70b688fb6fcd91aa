"""The shape of the package, as docs/architecture.md states it."""

import ast
import graphlib
import re
from importlib.util import resolve_name
from pathlib import Path

import puzzlelib

PACKAGE = Path(puzzlelib.__file__).parent
SOURCES = {path: path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}


def module_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def imports_of(path, modules):
    """Also those inside functions, and those for type checking alone."""
    for node in ast.walk(ast.parse(SOURCES[path])):
        if isinstance(node, ast.ImportFrom):
            base = resolve_name(
                "." * node.level + (node.module or ""), module_of(path.parent / "__init__.py")
            )
            yield from (full if (full := f"{base}.{each.name}") in modules else base for each in node.names)


def test_no_files_import_each_other_in_a_circle():
    modules = set(map(module_of, SOURCES))
    graph = {module_of(path): set(imports_of(path, modules)) for path in SOURCES}
    assert modules <= set(graphlib.TopologicalSorter(graph).static_order())


def test_only_opencl_uses_private_members_of_the_driver():
    private = re.compile(r"(driver|runtime|stream|pool|programs)(\(\))?\._(?!replace)\w+")
    found = {
        f"{path.name}: {match[0]}"
        for path, text in SOURCES.items()
        for match in private.finditer(text)
        if path.parent.name != "opencl"
    }
    assert found == set()


def test_each_family_of_kernels_has_its_folder_of_check_records():
    def folders(path):
        return {each.parent.name for each in path.glob("*/*.py")}

    assert folders(PACKAGE / "kernels") - {"launch"} == folders(PACKAGE / "checks" / "records")

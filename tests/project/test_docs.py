"""The manual's examples run, and its links lead somewhere."""

import importlib
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from docs import reference
from puzzlelib.cli import make_parser
from tests.project.hostile import hdf

ROOT = Path(__file__).parents[2]
FIRST_PAGES = [f"docs/{name}.md" for name in ("usage", "compiling", "performance")]
REFERENCE_PAGES = [f"docs/{name}.md" for name in ("layers", "kernels", "sparse", "deformable")]
# Each is a script by itself, and prints this.
OWN_PAGES = {
    "docs/tutorial.md": "Ankle boot",
    "docs/data.md": "Ankle boot",
    "docs/pretrained.md": "epoch 1",
    "docs/long-runs.md": "epoch 3",
    "docs/onnx.md": "('input',) (8, 10)",
    "docs/moving.md": "",
    "docs/replay.md": "",
    "docs/gradients.md": "",
    "docs/indexing.md": "",
    "docs/vision.md": "",
    "docs/formats.md": "",
}


def blocks(page, languages="python"):
    return re.findall(
        rf"^```(?:{languages})\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.M | re.S
    )


def run(folder, *arguments):
    result = subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_readme_script_trains(tmp_path):
    (script,) = blocks("README.md")
    assert len(script.splitlines()) <= 15
    assert float(re.search(r"^accuracy: ([\d.]+)%", run(tmp_path, "-c", script), re.M)[1]) > 80
    assert (tmp_path / "net.safetensors").exists()


def test_the_examples_of_the_manual(tmp_path):
    script = "\n".join(block for page in FIRST_PAGES for block in blocks(page))
    output = run(tmp_path, "-c", script)
    assert "[[12.  3.  3.]] 12.0" in output
    assert "(8, 10)" in output
    assert (tmp_path / "trace.json").exists()


@pytest.mark.full
def test_the_examples_of_the_reference_pages(tmp_path):
    script = "\n".join([*(block for page in REFERENCE_PAGES for block in blocks(page)), "print(z.shape)"])
    assert "(3, 10, 16)" in run(tmp_path, "-c", script)


@pytest.mark.full
@pytest.mark.parametrize("page", OWN_PAGES)
def test_the_examples_of_a_page(tmp_path, page):
    for name in "photo", "photos/a/1", "photos/a/2", "photos/b/1", "photos/b/2":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.effect_noise((40, 30), 60).save(tmp_path / f"{name}.jpg")
    (tmp_path / "old.hdf").write_bytes(hdf())
    assert OWN_PAGES[page] in run(tmp_path, "-c", "\n".join(blocks(page)))


def test_no_page_with_python_is_left_out():
    pages = {f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md")}
    tested = {*FIRST_PAGES, *REFERENCE_PAGES, *OWN_PAGES, "docs/extending.md", "docs/pytorch.md"}
    assert {page for page in pages if blocks(page)} == tested


def test_the_commands_of_the_manual_parse():
    pages = ["README.md", *(ROOT / "docs").glob("*.md")]
    text = "".join(block for page in pages for block in blocks(page, "sh"))
    commands = re.findall(r"^(?:mpiexec -n \d+ )?puzzlelib (.*)", text, re.M)
    assert len(commands) > 10
    for command in commands:
        assert make_parser().parse_args(shlex.split(command, comments=True)).run


def test_the_api_reference_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "run `make reference`"


@pytest.mark.parametrize("package", ["modules", "costs", "optim", "optim.lr_scheduler", "models", "kernels"])
def test_the_manual_lists_every_public_name(package):
    names = "kernels" if package == "kernels" else "layers", "sparse", "deformable"
    page = "".join((ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8") for name in names)
    for name in importlib.import_module(f"puzzlelib.{package}").__all__:
        assert re.search(rf"[`.]{re.sub(r'[1-4]d$|_backward.*', '', name)}([23]d)?[`(]", page), name


def test_an_operation_is_three_new_files(tmp_path):
    shutil.copytree(ROOT / "puzzlelib", tmp_path / "puzzlelib", ignore=shutil.ignore_patterns("sample"))
    scripts, files = [], 0
    for block in blocks("docs/extending.md", "python|c"):
        if path := re.match(r"(?:#|//) (puzzlelib/\S+)\n", block):
            with (tmp_path / path[1]).open("x", encoding="utf-8") as file:
                file.write(block)
            files += 1
        else:
            scripts.append(block)
    assert (files, len(scripts)) == (3, 2)
    # The file has one node for it, which is read as our one kernel.
    check = """
import onnx
assert [node.op_type for node in onnx.load("softsign.onnx").graph.node] == ["Softsign", "Identity"]
with pz.profile() as profile:
    pz.from_onnx("softsign.onnx")(x)
assert [launch.kernel for launch in profile.launches] == ["softsign"]
"""
    run(tmp_path, "-c", "\n".join([*scripts, check]))
    assert "2 passed" in run(tmp_path, "-m", "puzzlelib", "selftest", "softsign", "softsign_backward")


@pytest.mark.parametrize(
    "page",
    [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted((ROOT / "docs").glob("*.md"))],
    ids=lambda page: page.name,
)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]

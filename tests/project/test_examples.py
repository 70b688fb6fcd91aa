"""A short run of each example beats its baseline on held-out data."""

import os
import re

import pytest

from tests.project.test_docs import ROOT, run

pytestmark = pytest.mark.full


def last_line(folder, monkeypatch, name, *options):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    return run(folder, ROOT / "examples" / f"{name}.py", *options).splitlines()[-1]


def scores(*arguments):
    last = last_line(*arguments)
    assert last.startswith("held-out")
    return map(float, re.findall(r"\d\.\d+", last))


def test_the_unet_beats_the_best_threshold(tmp_path, monkeypatch):
    ours, threshold = scores(
        tmp_path, monkeypatch, "unet_segmentation", "--steps", "150", "--out", "result.png"
    )
    assert ours > threshold > 0.5
    assert (tmp_path / "result.png").exists()


def test_kfac_needs_at_most_half_the_steps_of_sgd(tmp_path, monkeypatch):
    last = last_line(tmp_path, monkeypatch, "kfac_versus_sgd", "--loss", "0.3", "--steps", "150")
    sgd, kfac = map(int, re.findall(r"(\d+) steps", last))
    assert 2 * kfac <= sgd


@pytest.mark.parametrize("name", ["lstm", "transformer"])
def test_a_language_model_beats_bigrams(tmp_path, monkeypatch, name):
    ours, bigram = scores(tmp_path, monkeypatch, f"{name}_language_model", "--steps", "300")
    assert 1 < ours < bigram - 0.3  # below 1, it would have seen the next character

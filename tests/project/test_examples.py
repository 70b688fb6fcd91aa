"""A short run of each example beats its baseline on held-out data."""

import os
import re

import numpy as np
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


def test_the_sparse_unet_beats_an_mlp(tmp_path, monkeypatch):
    """On a made-up scene of a floor, walls, poles and bushes, as a KITTI file."""
    random = np.random.default_rng(0)
    sizes = [(2, 2, 0), (2, 0, 2), (0, 2, 2), (0, 0, 3), (0.7, 0.7, 0.7)] * 16
    parts = [random.uniform(0, (30, 12, 2)) + random.random((800, 3)) * size for size in sizes]
    np.pad(np.concatenate(parts), [(0, 0), (0, 1)]).astype("<f4").tofile(tmp_path / "scene.bin")
    unet, mlp, commonest = scores(tmp_path, monkeypatch, "sparse_unet", "scene.bin", "--steps", "60")
    assert unet > max(mlp, commonest) + 0.1


def test_the_deformable_net_learns_and_draws_its_points(tmp_path, monkeypatch):
    deformable, plain = scores(tmp_path, monkeypatch, "deformable_fashion", "--steps", "100")
    assert min(deformable, plain) > 0.25
    assert (tmp_path / "sampling-points.png").exists()


def test_the_gan_beats_independent_pixels_and_draws_its_samples(tmp_path, monkeypatch):
    samples, independent, real = scores(tmp_path, monkeypatch, "wgan_gp", "--steps", "200")
    assert real < samples < independent
    assert (tmp_path / "samples.png").exists()


def test_the_detector_beats_the_best_threshold_and_draws_its_boxes(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONWARNINGS", "error:despite replay")  # its steps are replayed
    _, ours, threshold = scores(tmp_path, monkeypatch, "detector", "--steps", "200")
    assert ours > threshold + 0.2 > 0.6
    assert (tmp_path / "boxes.png").exists()

import os
import subprocess
import sys

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import models
from puzzlelib.errors import ArgumentError, MissingExtraError
from puzzlelib.models.pretrained import PUBLISHED

pytestmark = pytest.mark.usefixtures("any_driver")

SMALL = {"image_size": 8, "patch_size": 4, "width": 8, "depth": 1, "num_heads": 2}


@pytest.fixture
def saved(tmp_path):
    pz.save(tmp_path / "model.safetensors", net := models.vit(**SMALL))
    return net.state_dict()


def test_a_local_file_keeps_its_head_or_gets_a_new_one(saved, tmp_path):
    whole, tuned = models.vit(**SMALL, pretrained=tmp_path), models.vit(3, **SMALL, pretrained=tmp_path)
    assert all(np.array_equal(array, saved[key]) for key, array in whole.state_dict().items())
    assert np.array_equal(tuned.pos_embed.get(), saved["pos_embed"]) and tuned.head.bias.shape == (3,)
    assert (whole.class_names[1], tuned.class_names) == ("goldfish", None)
    assert tuned.preprocessing.mean == (0.5, 0.5, 0.5)


def test_another_net_is_told_what_differs(saved, tmp_path):
    with pytest.raises(ArgumentError, match=r"(?si)missing.*blocks\.1.*pos_embed"):
        models.vit(**SMALL | {"depth": 2, "image_size": 16}, pretrained=tmp_path / "model.safetensors")


def test_a_download_needs_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[hub\]"'):
        models.resnet18(pretrained=True)


def test_without_a_network_the_hubs_cache_serves_what_it_has(saved, tmp_path):
    repository, revision = tmp_path / f"models--{PUBLISHED['vit'].repository.replace('/', '--')}", "a" * 40
    (snapshot := repository / "snapshots" / revision).mkdir(parents=True)
    (tmp_path / "model.safetensors").rename(snapshot / "model.safetensors")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(revision)
    script = """from puzzlelib.models.pretrained import fetch_state
print(*fetch_state("vit", True))
fetch_state("resnet18", True)"""
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert sorted(result.stdout.split()) == sorted(saved)
    assert "FileError: cannot download timm/resnet18" in result.stderr

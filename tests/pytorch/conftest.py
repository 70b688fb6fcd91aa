import pytest
import torch

import puzzlelib.pytorch  # noqa: F401


@pytest.fixture(autouse=True)
def without_fallback(monkeypatch):
    """A test that means to reach the CPU says so."""
    monkeypatch.setenv("PUZZLELIB_TORCH_FALLBACK", "error")
    torch.manual_seed(0)

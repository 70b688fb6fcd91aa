"""PyTorch's export of a net that assigns, sorts, selects and branches."""

import warnings

import pytest

import puzzlelib as pz
from tests.autograd.oracle import assert_close, normal

pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("any_driver")]


def test_it_has_pytorchs_values_and_gradients(torch, tmp_path):
    def branch(x, sign):
        return x * 2 if bool(sign > 0) else x - 1

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = torch.nn.Linear(8, 8)

        def forward(self, x):
            y = self.fc(x).clone()
            y[:, 1:3] = x[:, 4:6] * 2
            best, at = y.topk(3)
            z = scripted(torch.einsum("bi,bj->bij", best, best).cumsum(1).sum(2), x.sum())
            spectra = torch.stft(y, 4, 2, window=torch.hann_window(4), return_complex=False, center=False)
            sums = torch.zeros_like(y).scatter_add(1, at, best)[:, :3]
            return z + at // 2 + at % 3 + sums + spectra.sum((2, 3)) + y[y > 0].mean()

    torch.manual_seed(0)
    theirs, path, dy = Net(), tmp_path / "net.onnx", normal(7, 3)
    with warnings.catch_warnings(action="ignore"):
        scripted = torch.jit.script(branch)
        torch.onnx.export(
            theirs, (torch.randn(5, 8),), path, input_names=["x"], dynamic_axes={"x": [0]}, dynamo=False
        )
    for x in normal(7, 8), -normal(7, 8):
        net, expected = pz.from_onnx(path), theirs(torch.tensor(x))
        assert_close(y := net(x), expected.detach())
        with pytest.warns(UserWarning, match="may not train"):
            y.backward(pz.to_device(dy))
        assert_close(net.fc.weight.grad, torch.autograd.grad(expected, theirs.fc.weight, torch.tensor(dy))[0])

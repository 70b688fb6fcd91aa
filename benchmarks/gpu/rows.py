"""The rows of the table: what each runs, and the ratio that we aim for."""

from typing import NamedTuple

_PHOTO, _SMALL_PHOTO = (3, 224, 224), (3, 64, 64)

_TOLERANCES = {"fp32": 1e-4, "fp16": 4e-3, "bf16": 3e-2}  # TF32 would not pass for float32
_STEP_TOLERANCES = {"fp32": (1e-4, 3e-3, 3e-3), "fp16": 1e-2, "bf16": 5e-2}
# Fifty untrained batch norms amplify rounding: PyTorch's own second loss can be 1e-2 off that in float64.
_DEEP_STEP_TOLERANCES = {"fp32": (1e-4, 3e-3, 5e-2), "fp16": (1e-2, 0.15, 0.15), "bf16": (3e-2, 0.5, 0.15)}


class Row(NamedTuple):
    kind: str  # a function of gpu_workloads.py, and its namesake in peer.py
    sizes: tuple  # its arguments
    tiny: tuple  # those for a check without a GPU
    target: float | None  # of strict PyTorch in float32, else of the same 16-bit type
    precision: str = "fp32"
    share: int = 1  # of the time

    @property
    def has_layouts(self):
        """Whether PyTorch may be faster with the channels last."""
        return self.kind in ("classifier", "inference") and self.sizes[0] != "vit"

    @property
    def tolerance(self):
        """Of the relative errors: one for all results, or one for each of a step's."""
        if self.kind == "dcn":  # a rounded point may fall into the next cell, where its gradient is another
            return 1e-2
        if self.kind == "classifier" and self.sizes[0] in ("resnet50", "mobilenet_v2"):
            return _DEEP_STEP_TOLERANCES[self.precision]
        is_step = self.kind in ("classifier", "recurrent", "encoder")
        return (_STEP_TOLERANCES if is_step else _TOLERANCES)[self.precision]


def _photos(kind, model, batch, target, precision="fp32", share=4):
    return Row(kind, (model, batch, *_PHOTO), (model, min(batch, 4), *_SMALL_PHOTO), target, precision, share)


def _product(m, n, k, form, target, precision="fp32"):
    return Row("product", (m, n, k, form), (min(m, 48), 64, 80, form), target, precision)


def _gpt_block(target, precision):
    return Row("encoder", (8, 1024, 768, 12), (2, 16, 32, 2), target, precision, 2)


def _attention(precision):
    return Row("attention", (8, 12, 1024, 64), (2, 2, 40, 16), None, precision)


# The quick ones come first. A target of 2 is for work that is so small that the host sets PyTorch's pace.
ROWS = {
    "gemm-4096-nn": _product(4096, 4096, 4096, "NN", 0.85),
    "gemm-4096-nt": _product(4096, 4096, 4096, "NT", 0.85),
    "gemm-1024-tn": _product(1024, 1024, 1024, "TN", 0.85),
    "gemm-4096-nt-fp16": _product(4096, 4096, 4096, "NT", 0.4, "fp16"),
    "gemm-4096-nt-bf16": _product(4096, 4096, 4096, "NT", 0.4, "bf16"),
    "one-row-fp16": _product(1, 16384, 8192, "NT", 0.95, "fp16"),
    "attention": _attention("fp32"),
    "attention-fp16": _attention("fp16"),
    "dcn": Row("dcn", (6, 256, 58, 100), (2, 8, 7, 10), 2.0),
    "subm": Row("subm", (100_000, 400, 400, 4), (200, 16, 16, 4), None),  # about 4 neighbours, as in a scan
    "cnn": Row("classifier", ("cnn", 128, 1, 28, 28), ("cnn", 4, 1, 28, 28), 2.0, share=2),
    "lstm": Row("recurrent", (64, 32, 256), (5, 3, 16), 2.0),
    "transformer": Row("encoder", (16, 128, 256, 4), (2, 16, 32, 2), 2.0),
    "resnet18-inference-1": _photos("inference", "resnet18", 1, 2.0, share=2),
    "resnet18-16": _photos("classifier", "resnet18", 16, 2.0),
    "gpt-block": _gpt_block(1.0, "fp32"),
    "gpt-block-fp16": _gpt_block(0.6, "fp16"),
    "gpt-block-bf16": _gpt_block(0.6, "bf16"),
    "resnet50-inference-64": _photos("inference", "resnet50", 64, 1.0),
    "resnet18-128": _photos("classifier", "resnet18", 128, 1.0),
    "mobilenet-64": _photos("classifier", "mobilenet_v2", 64, 2.0, share=6),
    "vit-32": Row("classifier", ("vit", 32, *_PHOTO), ("vit", 1, *_PHOTO), 1.0, share=4),
    "resnet50-64": _photos("classifier", "resnet50", 64, 1.0, share=6),
    "resnet50-64-fp16": _photos("classifier", "resnet50", 64, 0.6, "fp16"),
    "resnet50-64-bf16": _photos("classifier", "resnet50", 64, 0.6, "bf16"),
}

"""Ready-made nets."""

from .mobilenet import mobilenet_v2
from .resnet import resnet18, resnet34, resnet50
from .segmentation import unet
from .small import cnn, lenet, mlp
from .vgg import vgg11, vgg16, vgg19
from .vit import vit

__all__ = [
    "cnn",
    "lenet",
    "mlp",
    "mobilenet_v2",
    "resnet18",
    "resnet34",
    "resnet50",
    "unet",
    "vgg11",
    "vgg16",
    "vgg19",
    "vit",
]

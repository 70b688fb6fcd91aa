"""Optimizers, with the arguments and formulas of torch.optim; gradient clipping; learning-rate schedules."""

from . import lr_scheduler, swa_utils
from .adam import Adam, AdamW
from .adaptive import SMORMS3, Adadelta, Adagrad, RMSprop, RMSpropGraves
from .clipping import clip_grad_norm_, clip_grad_value_
from .kfac import KFAC
from .optimizer import Optimizer
from .sgd import SGD

__all__ = [
    "KFAC",
    "SGD",
    "SMORMS3",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Optimizer",
    "RMSprop",
    "RMSpropGraves",
    "clip_grad_norm_",
    "clip_grad_value_",
    "lr_scheduler",
    "swa_utils",
]

"""Learning-rate schedules, as in torch.optim.lr_scheduler. Call a scheduler's `step` after the optimizer's.

A schedule only changes `optimizer.param_groups` on the host. To resume a run, make the optimizer and the
scheduler as before: the Trainer's checkpoints have the state of both.
"""

from .base import LRScheduler
from .by_function import LambdaLR
from .chainable import CosineAnnealingLR, ExponentialLR, LinearLR, MultiStepLR, StepLR
from .one_cycle import OneCycleLR
from .plateau import ReduceLROnPlateau
from .sequential import SequentialLR

__all__ = [
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "OneCycleLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]

"""Recurrent nets: stack.py runs the layers, and steps.py the time steps of one."""

from .stack import rnn, rnn_backward

__all__ = ["rnn", "rnn_backward"]

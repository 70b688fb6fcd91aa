"""Scaled dot-product attention as flash attention, without a matrix of scores in memory."""

from .passes import attention, attention_backward

__all__ = ["attention", "attention_backward"]

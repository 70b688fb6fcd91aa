"""Scaled dot-product attention as flash attention, without a matrix of scores in memory."""

"""Boxes: suppressing those that overlap, and pooling the regions that they frame."""

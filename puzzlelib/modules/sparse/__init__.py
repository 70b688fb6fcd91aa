"""Sparse tensors and their layers, with the names, arguments and weight layout of spconv."""

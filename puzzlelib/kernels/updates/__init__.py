"""Optimizer updates, gradient clipping and loss scaling."""

"""Costs and their gradients."""

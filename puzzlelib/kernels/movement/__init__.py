"""Copies in another order: transposes, joins, padding, gathers and scatters."""

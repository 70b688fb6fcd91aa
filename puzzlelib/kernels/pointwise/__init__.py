"""Element-wise functions, random numbers and constants."""

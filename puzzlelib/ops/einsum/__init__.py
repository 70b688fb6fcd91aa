"""einsum: an equation is read, planned as products of pairs, and run as other operations."""

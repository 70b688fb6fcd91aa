"""AMD's MIOpen as a second provider of some kernels. Importing this package does not load the library.

The wrappers have the signatures of the kernels that they can replace. `dispatch` decides when they run.
"""

from .algorithms import benchmark_conv

__all__ = ["benchmark_conv"]

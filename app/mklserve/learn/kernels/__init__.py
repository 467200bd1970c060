"""What a kernel is: its specs, its distances, the metrics learned for it, and the default sets."""

from mklserve.learn.kernels.kernel import Kernel

__all__ = ["Kernel"]  # Release 1's pickles look for it here.

"""Many kernels in little memory: their storage, look-up, tail sums and expansions."""

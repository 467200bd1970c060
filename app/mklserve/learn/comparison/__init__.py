"""The baselines of the paper, and a comparison with them."""

"""Folds, and the search over them."""

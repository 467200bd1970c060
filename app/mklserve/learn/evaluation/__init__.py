"""Folds that no tuning has seen, and the statistics of what they answered."""

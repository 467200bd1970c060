"""Which columns are the ids, labels, groups and weights, and the join of view files."""

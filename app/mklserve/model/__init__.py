"""From a table to a Model, and what a Model does: predict, explain, report, and be stored."""

"""A model on labelled rows, and on rows that may have drifted."""

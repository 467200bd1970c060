"""A model's evidence: as replies, and as one page."""

"""Results in words and tables. Each is worded once, and shown as a page or in a terminal."""

"""The Table: named columns of cells, and the ways to read them as text, numbers or dates."""

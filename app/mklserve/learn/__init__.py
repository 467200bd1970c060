"""The learning core: arrays in, arrays out. It knows nothing of HTTP, files or databases."""

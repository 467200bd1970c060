"""From a study to samples and a plan, and from a fit to a model's state."""

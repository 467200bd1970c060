"""What can be said of a fit: calibration, scores, importance and bounds."""

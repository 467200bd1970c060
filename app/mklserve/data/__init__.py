"""From files and JSON to numeric features. Training and prediction share every step."""

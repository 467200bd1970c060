"""HTTP. Routes only translate: they call `service`, and errors become status codes here alone."""

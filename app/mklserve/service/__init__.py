"""The operations, each written once for the API, the workers and the command line."""

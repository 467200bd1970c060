"""The command line. Imports are put off until a command runs, so that --help is instant."""

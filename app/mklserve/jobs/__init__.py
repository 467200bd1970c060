"""Workers: they take jobs from the DBOS queue and run each in a child process."""

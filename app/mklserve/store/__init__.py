"""What lasts: the database, the job queue in it, and the files beside it."""

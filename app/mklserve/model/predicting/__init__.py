"""Reading new rows, and answering for them."""

"""Arrays, stored lists and tables: the values whose numbers a kernel keeps in memory."""

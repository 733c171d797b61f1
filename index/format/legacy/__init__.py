"""Reading what formats 1 and 2 stored."""

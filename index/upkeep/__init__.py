"""Work on committed rows that changes no answer."""

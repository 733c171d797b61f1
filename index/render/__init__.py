"""Values as text, and output files, for both the command and the explorer."""

"""What commits a `Writer`'s rows."""

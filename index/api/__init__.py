"""`Database`, `Table` and `Writer`: their arguments and docstrings."""

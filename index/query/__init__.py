"""Running plans: matching, taking, ordering and summarising rows, with one context a query."""

"""The old home of `index.input.formats`."""

from index.input.formats import read_cells

__all__ = ["read_cells"]

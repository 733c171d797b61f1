"""What only the command writes: grids, charts, reports and notes."""

"""Fragments of format 1: one frame, in a layout that the table's manifest lists. Read only."""

from index.format.manifest import Format1Rows
from index.format.rows.fragment import Layout


class Format1Layouts:
    """The layouts by id. Each is made when a fragment first needs it."""

    def __init__(self, old: Format1Rows | None) -> None:
        self._old = old
        self._made: dict[bytes, Layout] = {}

    def __getitem__(self, layout_id: bytes) -> Layout:
        if layout_id not in self._made:
            if self._old is None:
                raise KeyError(layout_id)
            columns = [self._old.columns[at] for at in dict(self._old.layouts)[layout_id]]
            frame = [(column.field, 0, column.code) for column in columns]
            self._made[layout_id] = Layout([frame], compressed=False)
        return self._made[layout_id]

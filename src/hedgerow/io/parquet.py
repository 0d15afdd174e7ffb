"""A Parquet file, or a folder of them, as tables that have their own types."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from hedgerow.core.errors import InputError
from hedgerow.core.schema import listing
from hedgerow.io.layout import Layout
from hedgerow.io.limits import MOST_COLUMNS, refuse_past
from hedgerow.io.sources import Source


def parquet_parts(folder: Path) -> list[Path]:
    """Return the Parquet files under `folder`, with part 2 before part 10. Hidden ones hold no rows."""

    def order(path: Path) -> list[Any]:
        return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split("([0-9]+)", str(path)))]

    parts = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in (".parquet", ".parq", ".pq")
        and path.is_file()
        and not any(name.startswith(("_", ".")) for name in path.relative_to(folder).parts)
    ]
    if not parts:
        raise InputError(f"{folder} is a folder with no .parquet file in it.")
    return sorted(parts, key=order)


class Parquet:
    """The rows of one file, or of all in a folder. A subfolder such as year=2024 adds a column."""

    def __init__(self, source: Source) -> None:
        import pyarrow.parquet

        self._path, self._title, self._is_folder = source.path, source.title, source.path.is_dir()
        with self._faults():
            if self._is_folder:
                self._data = self._open_folder(source.path.absolute())
                names, rows = self._data.schema.names, self._data.count_rows()
            else:
                self._data = pyarrow.parquet.ParquetFile(source.open(), buffer_size=1 << 20, pre_buffer=False)
                names, rows = self._data.schema_arrow.names, self._data.metadata.num_rows
        refuse_past(MOST_COLUMNS, len(names), source.title, "columns")
        self.cells = rows * len(names)
        if not self.cells:
            raise InputError(f"{source.title} has no rows.")
        self.layout = Layout(0, [name or f"column{at + 1}" for at, name in enumerate(names)], True, [])

    def dataset(self) -> Any:
        """Return the files as a dataset, whose fragments another process can read."""
        import pyarrow.dataset

        with self._faults():
            return self._data if self._is_folder else pyarrow.dataset.dataset([str(self._path.absolute())])

    def tables(self) -> Iterator[pa.Table]:
        """Yield the rows in order."""
        size = min(1 << 16, max(256, (1 << 22) // len(self.layout.names)))
        with self._faults():
            batches = self._folder_batches(size) if self._is_folder else self._data.iter_batches(size)
            for batch in batches:
                yield pa.Table.from_batches([batch])

    def _open_folder(self, folder: Path) -> Any:
        import pyarrow.dataset

        paths = list(map(str, parquet_parts(folder)))
        hive = {"partitioning": "hive", "partition_base_dir": str(folder)}
        data = pyarrow.dataset.dataset(paths, **hive)
        schemas = [part.physical_schema for part in data.get_fragments()]
        for path, schema in zip(paths, schemas, strict=True):  # Arrow would fill a lacking column with gaps.
            if odd := sorted(set(schema.names) ^ set(schemas[0].names)):
                raise InputError(f"Only one of {paths[0]} and {path} has the columns {listing(odd)}.")
        widest = pa.unify_schemas([data.schema, *schemas], promote_options="permissive")
        return pyarrow.dataset.dataset(paths, widest, **hive)

    def _folder_batches(self, size: int) -> Iterator[pa.RecordBatch]:
        for part in self._data.get_fragments():  # One at a time, or Arrow reads far ahead.
            yield from part.to_batches(self._data.schema, batch_size=size, batch_readahead=2)

    @contextlib.contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError) as fault:
            raise InputError(f"{self._title} is damaged or inconsistent Parquet: {fault}") from None

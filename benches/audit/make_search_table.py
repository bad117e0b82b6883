"""Writes a LanceDB directory with one table that has four indexes, and times their builds.

Usage: make_search_table.py DIRECTORY ROWS [KIND...] (needs pylance). Each KIND adds a column with that index instead.
"""

from __future__ import annotations

import string
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lance.indices import IndexConfig

if TYPE_CHECKING:
    from collections.abc import Iterator

BATCH_ROWS = 100_000
VECTOR_WIDTH = 128
VOCABULARY_SIZE = 50_000
WORDS_PER_TEXT = 12
DEFAULT_KINDS = ["btree", "bitmap", "inverted", "IVF_PQ"]


def generate_batches(kinds: list[str], rows: int) -> Iterator[pa.RecordBatch]:
    """Yield the rows, with a column named after each kind of index."""
    random = np.random.default_rng(1)
    letters = np.array(list(string.ascii_lowercase))
    vocabulary = pa.array("".join(word) for word in random.choice(letters, (VOCABULARY_SIZE, 7)))

    def draw_words(count: int) -> pa.Array:
        drawn = vocabulary.take(random.zipf(1.2, BATCH_ROWS * count) % VOCABULARY_SIZE)
        return pa.ListArray.from_arrays(np.arange(BATCH_ROWS + 1) * count, drawn)

    def generate_column(kind: str) -> pa.Array:
        if kind.startswith("IVF"):
            return pa.FixedSizeListArray.from_arrays(random.random(BATCH_ROWS * VECTOR_WIDTH, "f"), VECTOR_WIDTH)
        if kind in ("inverted", "ngram"):
            return pc.binary_join(draw_words(WORDS_PER_TEXT), " ")
        if kind == "labellist":
            return draw_words(3)
        return pa.array(random.integers(0, 100 if kind == "bitmap" else rows, BATCH_ROWS))

    for _ in range(rows // BATCH_ROWS):
        yield pa.record_batch({kind: generate_column(kind) for kind in kinds})


def main(directory: Path, rows: int, kinds: list[str]) -> None:
    """Write the table, and print the CPU time of each build."""
    schema = next(generate_batches(kinds, rows)).schema
    path = directory / "items.lance"
    table = lance.write_dataset(generate_batches(kinds, rows), path, schema, max_rows_per_file=250_000)
    for kind in kinds:
        start = time.process_time()
        if kind.startswith("IVF"):
            table.create_index(kind, kind, num_partitions=256, num_sub_vectors=VECTOR_WIDTH // 16)
        else:
            table.create_scalar_index(kind, "INVERTED" if kind == "inverted" else IndexConfig(kind, {}))
        sys.stdout.write(f"{kind}: built in {time.process_time() - start:.2f} CPU seconds\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:] or DEFAULT_KINDS)

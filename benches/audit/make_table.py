"""Writes the table that audits are timed on. Usage: make_table.py PATH ROWS (needs pylance)."""

import sys

import lance
import numpy as np
import pyarrow as pa

VERSIONS = 26
FRAGMENT_ROWS = 1_000_000


def main(path: str, rows: int) -> None:
    """Write the table."""
    random = np.random.default_rng(1)
    # Keys in random order make the BTree's addresses jump from fragment to fragment.
    columns = {"key": random.permutation(rows), "category": random.integers(0, 100, rows, np.int32)}
    table = lance.write_dataset(pa.table(columns), path, max_rows_per_file=FRAGMENT_ROWS)
    table.create_scalar_index("key", "BTREE")
    table.create_scalar_index("category", "BITMAP")
    for version in range(VERSIONS):
        # Every fragment loses rows, so every row moves in every version.
        table.delete(f"key % 1000 = {version}")
        table.optimize.compact_files(
            target_rows_per_fragment=FRAGMENT_ROWS,
            materialize_deletions_threshold=0.0,
            defer_index_remap=True,
        )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))

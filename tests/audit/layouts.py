"""Writes tables on which only some query shapes are wrong. Usage: layouts.py SET DIRECTORY.

The set `fixed_in_15` needs pylance 14.0.2, and the others 15.0.0.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

import lance
import pyarrow as pa
from lance.fragment import write_fragments
from lance.indices import IndexConfig

# Above the row counts up to which the audit queries each key, and samples each column.
LARGE_ROW_COUNT = 70_000
SCALAR_KINDS = {"btree": "n", "bitmap": "n", "zonemap": "n", "bloomfilter": "n", "labellist": "labels", "ngram": "t"}
EXACT_KINDS = ["btree", "bitmap", "labellist"]


def build_rows(start: int, stop: int) -> pa.Table:
    """Return rows with a column for each kind of index."""
    ids = range(start, stop)
    return pa.table({"id": ids, "n": ids, "labels": [[f"l{i}"] for i in ids], "t": [f"alpha word{i}" for i in ids]})


def write_table(directory: Path, name: str, rows: pa.Table, **options: object) -> lance.LanceDataset:
    """Write `rows` to `NAME.lance`."""
    return lance.write_dataset(rows, directory / f"{name}.lance", **options)


def commit_overlay(dataset: lance.LanceDataset, values: pa.Table, offset: int) -> lance.LanceDataset:
    """Overlay the row at `offset` of fragment 0 with `values`."""
    operation = lance.LanceOperation
    data_file = write_fragments(values, dataset, mode="append")[0].files[0]
    group = operation.DataOverlayGroup(0, [operation.DataOverlayFile(data_file, [offset])])
    return lance.LanceDataset.commit(dataset, operation.DataOverlay([group]), read_version=dataset.version)


def write_page_races(directory: Path) -> None:
    """Write tables with K21 and K35."""
    for kind, column in SCALAR_KINDS.items():
        dataset = write_table(directory, f"K21-{kind}", build_rows(0, 40))
        dataset.create_scalar_index(column, IndexConfig(kind, {}))
        commit_overlay(dataset, build_rows(99, 100).select([column]), 17)
    for kind in EXACT_KINDS:
        dataset = write_table(directory, f"K35-{kind}", build_rows(0, 4), data_storage_version="legacy")
        dataset.create_scalar_index(SCALAR_KINDS[kind], IndexConfig(kind, {}))
        dataset.insert(build_rows(4, 6))


def write_boolean_searches(directory: Path) -> None:
    """Write tables with K61 and K71."""
    for kind in ["zonemap", "ngram"]:
        dataset = write_table(directory, f"K61-{kind}", build_rows(0, 3))
        dataset.create_scalar_index("t", "INVERTED", name="text")
        dataset.create_scalar_index(SCALAR_KINDS[kind], IndexConfig(kind, {}))
        dataset.insert(build_rows(3, 5))
    for row_count in [2, 2000]:
        dataset = write_table(directory, f"K71-{row_count}", build_rows(0, row_count), max_rows_per_file=row_count // 2)
        dataset.create_scalar_index("t", "INVERTED")
        dataset = commit_overlay(dataset, pa.table({"t": ["alpha pink"]}), 0)
        dataset.optimize.compact_files()
        dataset.optimize.optimize_indices(num_indices_to_merge=0)


def write_unindexed_reads(directory: Path) -> None:
    """Write tables with K32 and K54, which need no index."""
    for row_count in [2, LARGE_ROW_COUNT]:
        rows = build_rows(0, row_count).select(["id", "n"])
        dataset = write_table(directory, f"K32-{row_count}", rows, data_storage_version="legacy")
        commit_overlay(dataset, pa.table({"n": [-9]}), row_count - 1)
    schema = pa.schema([pa.field("blob", pa.large_binary(), metadata={"lance-encoding:blob": "true"})])
    dataset = write_table(directory, "K54", pa.table({"blob": [b"one", b"two"]}, schema), data_storage_version="2.1")
    commit_overlay(dataset, pa.table({"blob": [b"new"]}, schema), 1)


def write_corrupt(directory: Path) -> None:
    """Write tables that are each named after the bug that 15.0.0 shows on them."""
    write_page_races(directory)
    write_boolean_searches(directory)
    write_unindexed_reads(directory)
    options = {"data_storage_version": "legacy", "enable_stable_row_ids": True}
    dataset = write_table(directory, "K63", build_rows(0, 2), **options)
    dataset.create_scalar_index("n", "BTREE")
    dataset.update({"n": "3"}, "id = 0")


def write_healthy(directory: Path) -> None:
    """Write tables that return correct results, some of them in subdirectories."""
    write_table(directory, "nulls", pa.table({"n": [None, 5]})).create_scalar_index("n", "BTREE")
    write_table(directory / "team" / "reports", "empty", pa.table({"id": pa.array([], pa.int64())}))
    dataset = write_table(directory / "team", "fm", pa.table({"t": ["alpha red", "bravo blue"]}))
    dataset.create_scalar_index("t", IndexConfig("fm", {}))
    dataset.insert(pa.table({"t": pa.array([None], pa.string())}))
    commit_overlay(write_table(directory, "overlay", build_rows(0, 9)), pa.table({"n": [99]}), 3)
    # Releases up to 14.0.2 do not list this bitmap index.
    dataset = write_table(directory, "new_bitmap", build_rows(0, 40), enable_stable_row_ids=True)
    dataset.create_scalar_index("id", "BTREE")
    dataset.create_scalar_index("n", "BITMAP")


def write_fixed_in_15(directory: Path) -> None:
    """Write tables with K40, whose fragments are not in id order."""
    for kind in EXACT_KINDS:
        dataset = write_table(directory, f"K40-{kind}", build_rows(0, 600), max_rows_per_file=300)
        dataset.create_scalar_index(SCALAR_KINDS[kind], IndexConfig(kind, {}))
        dataset.insert(build_rows(600, 900))
        dataset.optimize.compact_files(target_rows_per_fragment=600)


if __name__ == "__main__":
    os.environ["LANCE_ENABLE_UNSTABLE_DATA_OVERLAY_FILES"] = "1"
    globals()[f"write_{sys.argv[1]}"](Path(sys.argv[2]))

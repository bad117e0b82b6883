"""Mutants of pylance, which a run must report although they resemble known bugs or raise no error.

`python pylance_mutants.py NAME DIRECTORY` creates a virtual environment in DIRECTORY that has the
packages of the running interpreter and the mutant NAME. `cases/NAME.json` is a case that detects it.
"""

from __future__ import annotations

import functools
import shutil
import sys
import sysconfig
import venv
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable

from lance import LanceDataset
from lance.dataset import DatasetOptimizer, Tags
from lance.indices import IndexConfig
from lance.query import BooleanQuery

if TYPE_CHECKING:
    import pyarrow as pa

Options = dict[str, Any]
Method = Callable[..., Any]
ScanCondition = Callable[[LanceDataset, Options], bool]

LEGACY_FORMAT = "0.1"
SEARCH_OPTIONS = {"nearest", "full_text_query"}
# Each value installs one mutant.
MUTANTS: dict[str, Callable[[], None]] = {}


def replace_method(owner: type, method_name: str) -> Callable[[Method], Method]:
    """Register a mutant that replaces a method. Its first argument is the original, bound to the receiver."""

    def register(mutant: Method) -> Method:
        def install() -> None:
            original = getattr(owner, method_name)

            @functools.wraps(original)
            def call_mutant(receiver: object, *arguments: object, **options: object) -> object:
                return mutant(functools.partial(original, receiver, *arguments), receiver, options)

            setattr(owner, method_name, call_mutant)

        MUTANTS[mutant.__name__] = install
        return mutant

    return register


def edit_scan(edit: Callable[[pa.Table], pa.Table]) -> Callable[[ScanCondition], Method]:
    """Register a mutant that applies `edit` to each non-empty result whose scan satisfies a condition."""

    def register(condition: ScanCondition) -> Method:
        @functools.wraps(condition)
        def mutant(original: Method, dataset: LanceDataset, options: Options) -> object:
            scanner = original(**options)
            read_table = scanner.to_table
            given_options = {name: value for name, value in options.items() if value is not None}

            def read_edited_table() -> pa.Table:
                table = read_table()
                return edit(table) if len(table) and condition(dataset, given_options) else table

            scanner.to_table = read_edited_table
            return scanner

        # `LanceDataset.to_table` also goes through `scanner`.
        return replace_method(LanceDataset, "scanner")(mutant)

    return register


drop_last_row = edit_scan(lambda table: table.slice(0, len(table) - 1))
drop_all_rows = edit_scan(lambda table: table.slice(0, 0))
duplicate_first_row = edit_scan(lambda table: table.take([0, *range(len(table))]))


def get_filter(options: Options) -> str:
    """Return the SQL filter of a scan, or an empty string."""
    return str(options.get("filter") or "")


def list_indexes(dataset: LanceDataset, type_name: str = "") -> list[Any]:
    """Return the user's indexes whose type URL contains `type_name`."""
    indexes = (index for index in dataset.describe_indices() if not index.name.startswith("__"))
    return [index for index in indexes if type_name in index.type_url.lower()]


def uses_scalar_index(dataset: LanceDataset, options: Options) -> bool:
    """Return whether the plan of a scan contains a scalar index."""
    plan = dataset.scanner(**options).explain_plan()
    return "ScalarIndex" in plan or "MaterializeIndex" in plan


def has_overlays(dataset: LanceDataset) -> bool:
    """Return whether a fragment has a data overlay."""
    return any(fragment.metadata.overlays for fragment in dataset.get_fragments())


def get_dataset(optimizer: DatasetOptimizer) -> LanceDataset:
    """Return the table of `optimizer`."""
    return optimizer._dataset  # noqa: SLF001


def delete_last_row(dataset: LanceDataset) -> None:
    """Delete the last row in scan order, if there is one."""
    for key in dataset.to_table(["id"])["id"].to_pylist()[-1:]:
        dataset.delete(f"id = {key}")


def optimize_scalar_indexes(original: Method, dataset: LanceDataset, options: Options) -> None:
    """Call `optimize_indices` for the requested indexes that are not vector indexes."""
    skipped = {index.name for index in list_indexes(dataset, "vector")}
    requested = options.get("index_names") or [index.name for index in list_indexes(dataset)]
    if names := [name for name in requested if name not in skipped]:
        original(**{**options, "index_names": names})


# Wrong results beside known bugs.


@drop_last_row
def or_with_null_test_drops_row(dataset: LanceDataset, options: Options) -> bool:
    """Beside K28: an unindexed filter with `OR` and `IS NULL`."""
    sql = get_filter(options)
    is_plain = not {"limit", *SEARCH_OPTIONS} & set(options)
    return " OR " in sql and "IS NULL" in sql and is_plain and not uses_scalar_index(dataset, options)


@drop_last_row
def negated_in_list_drops_row(_dataset: LanceDataset, options: Options) -> bool:
    """Beside K28: a filter with `NOT` and an `IN` list."""
    return "NOT " in get_filter(options) and " IN (" in get_filter(options)


@drop_all_rows
def fm_negation_returns_nothing(dataset: LanceDataset, options: Options) -> bool:
    """Beside K20: `NOT contains` through an FM index."""
    is_negated = get_filter(options).startswith("NOT (contains(")
    return is_negated and "(fm)" in dataset.scanner(**options).explain_plan().lower()


@drop_last_row
def legacy_page_drops_row(dataset: LanceDataset, options: Options) -> bool:
    """Beside K35: a scan with an offset in the legacy format."""
    return "offset" in options and dataset.data_storage_version == LEGACY_FORMAT


@drop_last_row
def overlay_filter_drops_row(dataset: LanceDataset, options: Options) -> bool:
    """Beside K21 and K32: a filter on a table with an overlay."""
    return bool(get_filter(options)) and has_overlays(dataset)


@drop_last_row
def boolean_search_drops_row(_dataset: LanceDataset, options: Options) -> bool:
    """Beside K61: a Boolean text search with a filter."""
    return isinstance(options.get("full_text_query"), BooleanQuery) and bool(get_filter(options))


@duplicate_first_row
def segmented_text_search_duplicates_row(dataset: LanceDataset, options: Options) -> bool:
    """Beside K10 and K11: a text search on an inverted index with several segments."""
    return "full_text_query" in options and any(len(index.segments) > 1 for index in list_indexes(dataset, "inverted"))


@duplicate_first_row
def legacy_index_duplicates_row(dataset: LanceDataset, options: Options) -> bool:
    """Beside K35 and K63: an indexed filter in the legacy format."""
    is_legacy = dataset.data_storage_version == LEGACY_FORMAT
    return is_legacy and bool(get_filter(options)) and uses_scalar_index(dataset, options)


@replace_method(LanceDataset, "take_blobs")
def take_blobs_rotates_rows(original: Method, _dataset: LanceDataset, options: Options) -> object:
    """Beside K54: move the first blob to the end."""
    blobs = original(**options)
    return blobs[1:] + blobs[:1]


@replace_method(LanceDataset, "count_rows")
def filtered_count_is_low(original: Method, dataset: LanceDataset, options: Options) -> int:
    """Subtract one from a count that is neither zero nor that of the whole table."""
    row_count: int = original(**options)
    total_count = sum(fragment.metadata.num_rows for fragment in dataset.get_fragments())
    return row_count - 1 if 0 < row_count < total_count else row_count


# Lost rows and lost coverage.


@replace_method(LanceDataset, "delete")
def delete_removes_extra_row(original: Method, dataset: LanceDataset, options: Options) -> object:
    """Delete one more row if the row count is 3 modulo 7 afterwards."""
    result = original(**options)
    keys = dataset.to_table(["id"])["id"].to_pylist()
    if len(keys) % 7 == 3:  # noqa: PLR2004
        dataset._ds.delete(f"id = {keys[-1]}")  # noqa: SLF001
    return result


@replace_method(DatasetOptimizer, "compact_files")
def fm_compaction_loses_row(original: Method, optimizer: DatasetOptimizer, options: Options) -> object:
    """Beside K13: delete a row after compacting a table with an FM index."""
    metrics = original(**options)
    if metrics.fragments_removed and list_indexes(get_dataset(optimizer), "fm"):
        delete_last_row(get_dataset(optimizer))
    return metrics


@replace_method(DatasetOptimizer, "compact_files")
def legacy_compaction_loses_row(original: Method, optimizer: DatasetOptimizer, options: Options) -> object:
    """Beside K32 and K60: delete a row after compacting a table in the legacy format."""
    metrics = original(**options)
    if metrics.fragments_removed and get_dataset(optimizer).data_storage_version == LEGACY_FORMAT:
        delete_last_row(get_dataset(optimizer))
    return metrics


@replace_method(DatasetOptimizer, "compact_files")
def json_compaction_loses_all_coverage(original: Method, optimizer: DatasetOptimizer, options: Options) -> object:
    """Beside K25: with stable row ids, take every row out of a JSON index, whether or not it has moved."""
    metrics, dataset = original(**options), get_dataset(optimizer)
    for index in list_indexes(dataset, "json") if dataset.has_stable_row_ids else []:
        config = IndexConfig("json", {"target_index_type": "btree", "path": "x"})
        dataset.create_scalar_index(index.field_names[0], config, index.name, train=False)
    return metrics


# Operations that succeed without their effect.


@replace_method(DatasetOptimizer, "optimize_indices")
def optimize_does_nothing(_original: Method, _optimizer: DatasetOptimizer, _options: Options) -> None:
    """Leave every index unchanged."""


@replace_method(DatasetOptimizer, "optimize_indices")
def optimize_skips_vector_indexes(original: Method, optimizer: DatasetOptimizer, options: Options) -> None:
    """Beside K46: leave every vector index unchanged."""
    optimize_scalar_indexes(original, get_dataset(optimizer), options)


@replace_method(DatasetOptimizer, "optimize_indices")
def optimize_prefers_scalar_indexes(original: Method, optimizer: DatasetOptimizer, options: Options) -> None:
    """Beside K46: leave the vector indexes unchanged if the table also has another index."""
    dataset = get_dataset(optimizer)
    if options.get("index_names") is None and len(list_indexes(dataset, "vector")) < len(list_indexes(dataset)):
        optimize_scalar_indexes(original, dataset, options)
    else:
        original(**options)


@replace_method(DatasetOptimizer, "optimize_indices")
def limited_optimize_does_nothing(original: Method, _optimizer: DatasetOptimizer, options: Options) -> None:
    """Beside K51 and K56: leave every index unchanged if there is a row limit."""
    if not {"max_rows_per_segment", "max_rows_per_task"} & set(options):
        original(**options)


@replace_method(DatasetOptimizer, "compact_files")
def compaction_does_nothing(original: Method, _optimizer: DatasetOptimizer, _options: Options) -> object:
    """Use options under which no fragment is a candidate."""
    return original(target_rows_per_fragment=1, materialize_deletions=False)


@replace_method(LanceDataset, "create_scalar_index")
def create_index_does_nothing(_original: Method, _dataset: LanceDataset, _options: Options) -> None:
    """Create no index."""


@replace_method(LanceDataset, "drop_index")
def drop_index_does_nothing(_original: Method, _dataset: LanceDataset, _options: Options) -> None:
    """Keep the index."""


@replace_method(LanceDataset, "cleanup_old_versions")
def cleanup_does_nothing(original: Method, _dataset: LanceDataset, options: Options) -> object:
    """Retain more versions than any case creates."""
    return original(**{**options, "retain_versions": 1_000_000})


@replace_method(Tags, "create")
def create_tag_does_nothing(_original: Method, _tags: Tags, _options: Options) -> None:
    """Create no tag."""


@replace_method(LanceDataset, "restore")
def restore_does_nothing(_original: Method, _dataset: LanceDataset, _options: Options) -> None:
    """Commit no version."""


def create_environment(name: str, directory: Path) -> None:
    """Create a virtual environment in `directory` whose interpreter installs the mutant `name` at startup."""
    venv.create(directory, symlinks=True)
    packages = sysconfig.get_path("purelib")
    own_packages = Path(packages.replace(sys.prefix, str(directory)))
    module_name = Path(shutil.copy(__file__, own_packages)).stem
    (own_packages / "mutant.pth").write_text(f"{packages}\nimport {module_name}; {module_name}.MUTANTS[{name!r}]()\n")


if __name__ == "__main__":
    if len(sys.argv) == 1:
        print(*MUTANTS, sep="\n")
    elif len(sys.argv) == 3 and sys.argv[1] in MUTANTS:  # noqa: PLR2004
        create_environment(sys.argv[1], Path(sys.argv[2]))
    else:
        sys.exit(f"usage: {sys.argv[0]} [NAME DIRECTORY]; without arguments, the names are listed")

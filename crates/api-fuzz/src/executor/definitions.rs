//! The Python names that steps use. A reproducer includes those that it needs.

/// Each import statement with the names that it binds.
pub const IMPORTS: &[(&str, &[&str])] = &[
    ("import", &["contextlib", "json", "math", "os", "pickle", "sys", "tempfile"]),
    ("from datetime import", &["timedelta"]),
    ("from decimal import", &["Decimal"]),
    ("from lance import", &["LanceDataset", "LanceFragment", "LanceOperation"]),
    ("from lance.dataset import", &["ColumnOrdering"]),
    ("from lance.fragment import", &["write_fragments"]),
    ("from lance.indices import", &["IndexConfig"]),
    ("from lance.optimize import", &["Compaction"]),
    (
        "from lance.query import",
        &[
            "BooleanQuery",
            "BoostQuery",
            "FullTextOperator",
            "MatchQuery",
            "MultiMatchQuery",
            "Occur",
            "PhraseQuery",
        ],
    ),
];

/// Each function is before those that call it.
pub const FUNCTIONS: &[(&str, &str)] = &[
    (
        "repeat_row",
        "def repeat_row(row, count):\n    return row.take(pa.array([0] * count, pa.int32()))",
    ),
    (
        "list_addresses",
        "def list_addresses(fragment, filter):\n    return fragment.to_table([], filter, with_row_address=True)[\"_rowaddr\"]",
    ),
    (
        "create_patch",
        r#"def create_patch(fragment, filter, row):
    addresses = list_addresses(fragment, filter)
    return repeat_row(row, len(addresses)).append_column("_rowaddr", addresses)"#,
    ),
    (
        "write_overlay",
        r"def write_overlay(fragment, patch):
    with fragment.write_overlay(patch.column_names[:-1]) as writer:
        writer.write_batch(patch)
        return writer.finish()",
    ),
    (
        "select_live_rows",
        "def select_live_rows(table):\n    return table.filter(table[\"_rowid\"].is_valid())",
    ),
    (
        "list_referenced_files",
        r#"def list_referenced_files(ds):
    if any(name.startswith("d") for name in os.listdir(f"{ds.uri}/_versions")):
        return []  # A detached version keeps files too.
    fragments = [it for entry in ds.versions() for it in ds.checkout_version(entry["version"]).get_fragments()]
    paths = {f"data/{file.path}" for it in fragments for file in it.data_files()} | {it.deletion_file() for it in fragments}
    return sorted(filter(os.path.exists, (f"{ds.uri}/{path}" for path in paths)))"#,
    ),
    (
        "get_metadata",
        r#"def get_metadata(ds):
    maps = {"config": ds.config(), "table": ds.metadata, "schema": ds.schema_metadata}
    maps |= {f"field {it.name()}": it.metadata for it in ds.lance_schema.fields()}
    maps = {name: {key: entries[key] for key in entries if key.startswith("key")} for name, entries in maps.items()}
    return {name: entries for name, entries in maps.items() if entries}"#,
    ),
    (
        "list_rows",
        r"def list_rows(table, schema):
    columns = [table[field.name].cast(field.type).to_pylist() for field in schema]
    return [repr(row) for row in zip(*columns)] if columns else [()] * table.num_rows",
    ),
];

/// Renders the imports and functions that satisfy `is_used`.
pub fn render_definitions(is_used: impl Fn(&str) -> bool) -> String {
    let mut source = "import lance, pyarrow as pa\n".to_owned();
    for (statement, names) in IMPORTS {
        let names: Vec<_> = names.iter().copied().filter(|name| is_used(name)).collect();
        if !names.is_empty() {
            source += &format!("{statement} {}\n", names.join(", "));
        }
    }
    for (_, definition) in FUNCTIONS.iter().filter(|(name, _)| is_used(name)) {
        source += &format!("\n{definition}\n");
    }
    source
}

//! What a step may use to render its source.

use arrow_schema::FieldRef;
use table::python::{render_list, render_string};

use super::{ObservedState, TableRecord};
use crate::{
    arguments::{KeywordOptions, OptionTable, SourceRows},
    data::{Family, FieldPath, RowSet, find_field, list_columns, sql::render_path},
};

pub struct PlanContext<'a> {
    /// The Python variable of the handle.
    pub handle: &'a str,
    /// The variable that the step reads. It differs from `handle` only in the step that first opens it.
    pub source_handle: &'a str,
    /// The version that the handle is at.
    pub state: &'a ObservedState,
    pub tables: &'a [TableRecord],
    pub table_index: usize,
    pub options: &'a KeywordOptions,
    /// Whether the source runs on the reference table.
    pub is_reference: bool,
}

impl PlanContext<'_> {
    /// The keywords of `LanceDataset.commit` and `commit_batch`.
    pub const COMMIT_OPTIONS: OptionTable = &[
        ("max_retries", "[0, 3]"),
        ("commit_lock", r#"["$lock"]"#),
        ("commit_timeout", r#"[null, {"$seconds": 600}]"#),
        ("enable_v2_manifest_paths", "[true, false]"),
        ("storage_options", "[{}]"),
        ("base_store_params", "[{}]"),
    ];

    pub fn get_fields(&self) -> &[FieldRef] {
        self.state.get_fields()
    }

    pub fn get_table(&self) -> &TableRecord {
        &self.tables[self.table_index]
    }

    /// Whether the table has a later version than the handle.
    pub fn is_stale(&self) -> bool {
        self.state.version != self.get_table().get_latest().version
    }

    pub fn get_row_count(&self) -> usize {
        self.state.contents.rows.len()
    }

    pub fn create_rows(&self, source: &SourceRows) -> RowSet {
        source.create_rows(&self.state.contents.schema, self.state.get_null_policy(), 0, &[])
    }

    /// Renders `path` as a Python string, if the table has that field.
    pub fn render_column(&self, path: &[String]) -> Option<String> {
        find_field(self.get_fields(), path).map(|_| render_string(&render_path(path)))
    }

    /// Returns `path` as indexes and searches name it, without the items of lists.
    pub fn get_index_path(&self, path: &[String]) -> Option<FieldPath> {
        let mut names = Vec::new();
        let mut is_item = false;
        for length in 1..=path.len() {
            let field = find_field(self.get_fields(), &path[..length])?;
            names.extend((!is_item).then(|| field.name().clone()));
            is_item = Family::of(&field) == Family::List;
        }
        Some(names)
    }

    /// Renders a list of the columns `paths`, or `None` in Python if there are none.
    pub fn render_projection(&self, paths: &[FieldPath]) -> Option<String> {
        let names =
            paths.iter().map(|path| self.render_column(path)).collect::<Option<Vec<_>>>()?;
        Some(if names.is_empty() { "None".to_owned() } else { render_list(names) })
    }

    /// Like [`Self::render_projection`], for a call that returns the physical position of a blob.
    pub fn render_projection_without_blobs(&self, paths: &[FieldPath]) -> Option<String> {
        if !self.state.has_blobs() {
            return self.render_projection(paths);
        }
        let columns = list_columns(self.get_fields());
        let has_blob = |path: &FieldPath| {
            columns.iter().any(|it| it.family == Family::Blob && it.path.starts_with(path))
        };
        let mut paths = paths.to_vec();
        if paths.is_empty() {
            paths.extend(self.get_fields().iter().map(|field| vec![field.name().clone()]));
        }
        paths.retain(|path| !has_blob(path));
        self.render_projection(&paths).filter(|_| !paths.is_empty())
    }

    /// Renders the commit of `operation`, which is a `LanceOperation` without that prefix.
    pub fn render_commit(&self, operation: &str) -> String {
        let (ds, options) = (self.handle, self.options.render(Self::COMMIT_OPTIONS));
        format!(
            "{ds} = LanceDataset.commit({ds}, LanceOperation.{operation}, {ds}.version{options})"
        )
    }
}

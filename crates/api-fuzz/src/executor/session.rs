//! Sends Python to the child process, and reads whole tables.

use std::sync::LazyLock;

use pylance::Wheel;
use serde::{Deserialize, de::DeserializeOwned};
use table::{
    backend::{Backend, Failure, FailureKind, Storage},
    index::Value,
};

use super::definitions::render_definitions;
use crate::{coverage::SURVEYED_RELEASE, data::RowSet, model::ObservedState};

/// A Python expression for the row counts that a write has assigned to `result`.
pub const COUNTS: &str = "{key: count for key, count in result.items() if key.endswith(\"_rows\")}";

static DEFINITIONS: LazyLock<String> = LazyLock::new(|| render_definitions(|_| true));

pub struct PythonSession<'a> {
    wheel: &'a mut Wheel,
    /// The first failure of the host. It ends the case, and is no finding.
    pub environment_error: Option<String>,
    /// Whether the child process has ended.
    pub has_ended: bool,
}

/// A table's state, and the history around it.
pub struct Observation {
    pub state: ObservedState,
    pub versions: Vec<u64>,
    pub index_names: Vec<String>,
}

#[derive(Deserialize)]
struct TableProperties {
    version: u64,
    metadata: Value,
    file_version: String,
    has_stable_row_ids: bool,
    has_bases: bool,
    versions: Vec<u64>,
    index_names: Vec<String>,
}

impl<'a> PythonSession<'a> {
    pub fn start(wheel: &'a mut Wheel) -> Result<Self, Failure> {
        wheel.reset(Storage::Files)?;
        wheel.define(&DEFINITIONS)?;
        Ok(Self { wheel, environment_error: None, has_ended: false })
    }

    /// Runs `source`, and returns what it assigns to `reply` and the tables that it sends.
    pub fn run<T: DeserializeOwned>(&mut self, source: &str) -> Result<(T, Vec<RowSet>), Failure> {
        engine::worker::restart_timer(1.0);
        let mut result = self.wheel.run_source(source);
        if let Err(failure) = &mut result {
            // The steps are written for the surveyed release, and an earlier one lacks some calls.
            if names_missing_call(failure) && *self.wheel.get_release() < SURVEYED_RELEASE {
                failure.kind = FailureKind::Unsupported;
            }
            if failure.kind == FailureKind::Environment {
                self.environment_error.get_or_insert(failure.message.clone());
            }
            self.has_ended |= failure.kind.is_fatal() || failure.kind == FailureKind::Environment;
        }
        result.map(|(reply, batches)| (reply, batches.iter().map(RowSet::from_batch).collect()))
    }

    /// Runs the statements of a write, and returns the counts that they assign to `result`.
    pub fn run_write(&mut self, source: &str) -> Result<Value, Failure> {
        Ok(self.run(&format!("result = {{}}\n{source}\nreply = {COUNTS}"))?.0)
    }

    pub fn evaluate<T: DeserializeOwned>(&mut self, expression: &str) -> Result<T, Failure> {
        Ok(self.run(&format!("reply = {expression}"))?.0)
    }

    pub fn read_table(&mut self, expression: &str) -> Result<RowSet, Failure> {
        let ((), mut tables) = self.run(&format!("channel.send_table({expression})"))?;
        Ok(tables.remove(0))
    }

    /// Reads everything that the oracles compare through the handle `expression`.
    pub fn observe(&mut self, expression: &str) -> Result<Observation, Failure> {
        let source = format!(
            r#"reader = {expression}
channel.send_table(pa.Table.from_batches([], reader.schema))
channel.send_table(reader.to_table(with_row_id=True, blob_handling="all_binary"))
reply = dict(
    version=reader.version, metadata=get_metadata(reader), file_version=reader.data_storage_version,
    has_stable_row_ids=bool(getattr(reader, "has_stable_row_ids", False)),
    has_bases=any(it.name == "base" for it in getattr(reader, "base_paths", dict)().values()),
    versions=[it["version"] for it in reader.versions()], index_names=[it.name for it in reader.describe_indices()],
)"#
        );
        let (properties, mut tables): (TableProperties, _) = self.run(&source)?;
        let mut contents = tables.remove(1);
        let row_ids = contents.remove_column("_rowid").unwrap_or_default();
        let schema = tables.remove(0).schema;
        if contents.schema.fields().len() != schema.fields().len() {
            let message =
                format!("a scan returns the columns {} of the table {schema}", contents.schema);
            return Err(Failure { kind: FailureKind::Error, message });
        }
        let state = ObservedState {
            version: properties.version,
            contents: RowSet { schema, rows: contents.rows },
            row_ids,
            metadata: properties.metadata,
            file_version: properties.file_version,
            has_stable_row_ids: properties.has_stable_row_ids,
            has_bases: properties.has_bases,
            indexes: Default::default(),
        };
        Ok(Observation {
            state,
            versions: properties.versions,
            index_names: properties.index_names,
        })
    }
}

/// Renders a scan of all rows through the handle `expression`.
pub fn render_scan(expression: &str, state: &ObservedState) -> String {
    format!("{expression}.to_table({})", state.render_blob_handling().trim_start_matches(", "))
}

/// pylance passes some keywords on to another function, which then rejects them.
fn names_missing_call(failure: &Failure) -> bool {
    pylance::is_missing_call(failure) || failure.message.contains("unexpected keyword argument")
}

/// Whether the call failed because the release is older than that call or keyword.
pub fn is_too_new(failure: &Failure) -> bool {
    failure.kind == FailureKind::Unsupported && names_missing_call(failure)
}

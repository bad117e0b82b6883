//! The reference table: the same rows in one fragment, with no index, through a fresh handle.

use std::rc::Rc;

use arrow_schema::{Field, Schema};
use table::{index::IndexKind, python::render_string};

use super::{compare::compare_states, session::PythonSession};
use crate::{
    data::{ENCODING_PREFIX, Family, RowSet, python::render_table, retain_fields},
    model::ObservedState,
};

/// The Python variable of its handle.
pub const REFERENCE: &str = "reference";

#[derive(Clone, Copy, PartialEq)]
pub enum ReferenceKind {
    /// It has default encodings and gets no neutral option, so that it shares few bugs with the
    /// table under test. It gives the expected result.
    Plain,
    /// It has the same encodings and options, which may be the reason for a rejection.
    Faithful,
}

#[derive(Default)]
pub struct ReferenceTable {
    /// The state that it holds, unless a write has changed it.
    state: Option<Rc<ObservedState>>,
    has_text_indexes: bool,
    table_count: usize,
}

/// Returns `state` without the metadata that selects encodings, so that the reference table does not
/// share their bugs.
pub fn remove_encodings(state: &ObservedState) -> ObservedState {
    let remove = |_: &[String], mut field: Field| {
        if Family::of(&field) != Family::Blob {
            field
                .metadata_mut()
                .retain(|key, _| !key.starts_with(ENCODING_PREFIX) && key != "packed");
        }
        Some(field)
    };
    let schema = Schema::new_with_metadata(
        retain_fields(state.get_fields(), &remove),
        state.contents.schema.metadata().clone(),
    );
    ObservedState {
        contents: RowSet { schema: schema.into(), rows: state.contents.rows.clone() },
        ..state.clone()
    }
}

impl ReferenceTable {
    /// Makes it hold `state`, and returns whether Lance could write that. The table is not used again
    /// after the write.
    pub fn prepare_write(
        &mut self,
        session: &mut PythonSession,
        state: &Rc<ObservedState>,
        kind: ReferenceKind,
    ) -> bool {
        let is_current = self.state.take().is_some_and(|own| Rc::ptr_eq(&own, state));
        match () {
            () if kind == ReferenceKind::Faithful => self.create(session, state),
            () if is_current && !self.has_text_indexes => true,
            () => self.create(session, &remove_encodings(state)),
        }
    }

    /// Makes it hold `state`, and returns whether Lance could write that.
    pub fn prepare_read(
        &mut self,
        session: &mut PythonSession,
        state: &Rc<ObservedState>,
        needs_text_indexes: bool,
    ) -> bool {
        let is_current = self.state.take().is_some_and(|own| Rc::ptr_eq(&own, state));
        if (!is_current || self.has_text_indexes && !needs_text_indexes)
            && !self.create(session, &remove_encodings(state))
        {
            return false;
        }
        if needs_text_indexes && !self.has_text_indexes {
            self.has_text_indexes = true;
            let mut indexes =
                state.indexes.values().filter(|index| index.kind == IndexKind::Inverted);
            if indexes.any(|index| session.run_write(&index.reference_source).is_err()) {
                return false;
            }
        }
        self.state = Some(state.clone());
        true
    }

    /// Whether Lance reads `state` back from a reference table. Otherwise a difference from that
    /// table says nothing about the step, and the write of those rows is the finding.
    pub fn can_hold(&mut self, session: &mut PythonSession, state: &ObservedState) -> bool {
        self.state = None;
        self.create(session, &remove_encodings(state))
            && session
                .observe(REFERENCE)
                .is_ok_and(|it| compare_states("", &it.state, state).is_none())
    }

    fn create(&mut self, session: &mut PythonSession, state: &ObservedState) -> bool {
        self.has_text_indexes = false;
        self.table_count += 1;
        let mut source = format!(
            "{REFERENCE} = lance.write_dataset({}, uri + \"-reference{}\", data_storage_version={}, enable_stable_row_ids={})",
            render_table(&state.contents),
            self.table_count,
            render_string(&state.file_version),
            table::python::render_bool(state.has_stable_row_ids),
        );
        for (name, method) in [("config", "update_config"), ("table", "update_metadata")] {
            if let Some(entries) = state.metadata.get_field(name) {
                source += &format!("\n{REFERENCE}.{method}({})", entries.render_python());
            }
        }
        session.run_write(&source).is_ok()
    }
}

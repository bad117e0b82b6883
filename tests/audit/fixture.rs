//! Writes tables by running the fuzzer's cases, and audits them in this process.

use std::env;

use audit::{AuditConfig, AuditJob, AuditProgress, host::Reader, report::TableReport};
use engine::{known_bug::KnownCase, triage::SavedCase};
use itertools::Itertools;
use pylance::Wheel;
use remap_fuzz::{known_bugs::get_known_bugs, lance::LanceBuild, targets::REGISTRY};
use serde_json::Value;
use table::backend::inspect::Inspector;
use table_fuzz::{
    Dataset,
    audit_fixture::{BranchVerdict, build_audit_fixture},
};

pub struct AuditFixture {
    lance: LanceBuild,
    writer: Wheel,
    inspector: Box<dyn Inspector>,
}

/// The table of a case, or one of its clones.
pub struct WrittenTable {
    pub uri: String,
    /// The model's findings on each branch.
    pub branches: Vec<BranchVerdict>,
}

pub fn parse_case(known: &KnownCase) -> Dataset {
    let saved = SavedCase::parse(&REGISTRY, known.json).unwrap();
    // Saving it again migrates it to the current format.
    let mut json: Value = serde_json::from_str(&SavedCase::json(&*saved.case, "")).unwrap();
    serde_json::from_value(json["case"].take()).unwrap()
}

impl AuditFixture {
    /// The wheel of `release` both writes and reads.
    pub fn start(release: &str) -> Self {
        let lance = LanceBuild::find(release).unwrap();
        let python = lance.python.as_ref().expect("the release is a wheel");
        let writer = Wheel::new(python, lance.capabilities.clone(), &env::temp_dir(), 0).unwrap();
        let inspector = Reader::start_inspector(&lance).unwrap();
        Self { lance, writer, inspector }
    }

    /// Runs `case`. Returns `None` if Python crashed, which removes the tables.
    pub fn write_tables(&mut self, case: &Dataset) -> Option<Vec<WrittenTable>> {
        let mut case = case.clone().restrict_to(&self.lance.capabilities).prune_steps();
        // The audit reads the table from another process.
        case.table.in_memory = false;
        let branches = build_audit_fixture(&case, &mut self.writer);
        let root: String = self.writer.evaluate("reply = uri").ok()?;
        let by_table = branches.into_iter().into_group_map_by(|branch| branch.table_ref.table);
        let tables = by_table.into_iter().sorted_by_key(|(table_index, _)| *table_index);
        let tables = tables.map(|(table_index, branches)| {
            let uri =
                if table_index == 0 { root.clone() } else { format!("{root}-clone{table_index}") };
            WrittenTable { uri, branches }
        });
        Some(tables.collect())
    }

    pub fn audit_table(&mut self, uri: &str, small_table_rows: u64) -> anyhow::Result<TableReport> {
        let config = AuditConfig {
            history_provider: None,
            known_bugs: get_known_bugs(),
            small_table_rows,
            progress: &AuditProgress::default(),
        };
        AuditJob { revision: None, config }.audit_table(uri, &self.lance, &mut *self.inspector)
    }

    /// Runs `source` in the writer, and returns the value that it assigns to `reply`.
    pub fn evaluate_python(&mut self, source: &str) -> Result<Value, String> {
        self.writer.evaluate(source).map_err(|failure| failure.message)
    }
}

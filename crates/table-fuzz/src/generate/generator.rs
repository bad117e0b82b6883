//! The state from which arguments are generated.

use std::{collections::BTreeMap, ops::Range};

use super::{
    ChoiceSource, GeneratedTable, Probability::*, SwarmConfig, WorkloadProfile, rows::FILLS,
};
use crate::{
    arguments::{Actor, FillPattern, IndexDefinition, Key, PRIMARY_ACTOR},
    model::Snapshot,
};

pub const TINY_BATCH_SIZES: [usize; 3] = [1, 2, 3];

/// `Sequence` holds the steps. It is a parameter because the operations import this module.
pub struct CaseGenerator<Sequence> {
    pub choices: ChoiceSource,
    pub config: SwarmConfig,
    pub sequence: Sequence,
    /// The table as it would be if Lance rejected nothing. It has no addresses.
    pub latest: Snapshot,
    /// The snapshot at which each secondary actor was opened.
    pub actor_snapshots: BTreeMap<Actor, Snapshot>,
    /// The actor of the next step.
    pub actor: Actor,
    /// The indexes that the case builds and rebuilds.
    pub indexes: Vec<IndexDefinition>,
    pub branch_count: usize,
    /// The approximate row count of most fragments.
    pub rows_per_fragment: usize,
    /// Whether a compaction would probably find fragments to merge.
    pub has_compaction_work: bool,
    pub next_key: Key,
    /// The column of the last change. Many bugs need several changes to the same column or rows.
    pub last_column: Option<String>,
    pub(super) last_keys: Option<Range<Key>>,
    pub(super) last_class: u16,
    pub(super) default_fill: FillPattern,
    /// The keys of each fragment that was created with the table or appended.
    pub(super) fragment_keys: Vec<Range<Key>>,
}

impl<Sequence> CaseGenerator<Sequence> {
    pub fn new(
        mut choices: ChoiceSource,
        config: SwarmConfig,
        table: &GeneratedTable,
        sequence: Sequence,
    ) -> Self {
        let is_unique = config.profile == WorkloadProfile::Concurrency && choices.draw_bool(Half);
        Self {
            default_fill: if is_unique { FillPattern::Unique } else { choices.choose(&FILLS) },
            choices,
            config,
            sequence,
            latest: Snapshot::create_empty(table.options, &table.fields),
            actor_snapshots: BTreeMap::new(),
            actor: PRIMARY_ACTOR,
            indexes: table.indexes.clone(),
            branch_count: 1,
            rows_per_fragment: 0,
            has_compaction_work: true,
            next_key: 0,
            last_column: None,
            last_keys: None,
            last_class: 0,
            fragment_keys: Vec::new(),
        }
    }

    /// Returns the snapshot of the next step's handle.
    pub fn get_snapshot(&self) -> &Snapshot {
        self.actor_snapshots.get(&self.actor).unwrap_or(&self.latest)
    }
}

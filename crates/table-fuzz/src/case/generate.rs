//! Generates a case from the bytes of an input.

use std::ops::RangeInclusive;

use super::Dataset;
use crate::{
    events::Event,
    generate::{ChoiceSource, Probability::*, SwarmConfig, WorkloadProfile, generate_table},
    operations::{
        Generator, Sequence, Step, add_column, append, create_index::CreateIndex, drop_column,
        merge_insert, optimize_indices::OptimizeIndices, overwrite::Overwrite, patch, query,
        start_tagged_reuse_index::StartTaggedReuseIndex,
    },
};

const ROUND_COUNTS: RangeInclusive<usize> = 3..=8;
const QUERY_COUNTS_PER_ROUND: [usize; 4] = [0, 0, 1, 2];
const FINAL_QUERY_COUNTS: RangeInclusive<usize> = 2..=6;

pub fn generate_case(bytes: &[u8]) -> Dataset {
    let mut choices = ChoiceSource::new(bytes);
    let config = SwarmConfig::generate(&mut choices);
    let sequence = Sequence::new(&mut choices, config.profile);
    let table = generate_table(
        &mut choices,
        config.profile,
        sequence.has_action(merge_insert::PARTIAL_ACTION),
    );
    let mut generator = Generator::new(choices, config, &table, sequence);
    let rows = generator.generate_initial_rows();
    generator.push(Overwrite(rows.clone())).expect("the table is empty");
    generator.sequence.steps.clear();

    generate_initial_indexes(&mut generator);
    if generator.choices.draw_bool(generator.config.tagged_reuse_index_probability)
        && generator.push(StartTaggedReuseIndex {}).is_ok()
    {
        // Lance rejects an eager compaction from here on.
        generator.config.deferral_probability = Always;
    }
    for _ in 0..generator.choices.draw_in(ROUND_COUNTS) {
        let first_step = generator.sequence.steps.len();
        generator.generate_round();
        // Maintenance is where an index becomes corrupt, and the next maintenance may repair it.
        let has_maintenance = generator.sequence.steps[first_step..].iter().any(is_maintenance);
        if generator.choices.draw_bool(if has_maintenance {
            ThreeQuarters
        } else {
            generator.config.check_probability
        }) {
            generator.push_check();
        }
        for _ in 0..generator.choices.choose(&QUERY_COUNTS_PER_ROUND) {
            _ = query::generate_query(&mut generator);
        }
    }
    generate_final_reads(&mut generator);
    Dataset { table: table.options, columns: table.fields, rows, steps: generator.sequence.steps }
        .prune_steps()
}

fn is_maintenance(step: &Step) -> bool {
    step.operation.list_events().iter().any(|event| {
        matches!(
            event,
            Event::OptimizeIndices
                | Event::Compaction
                | Event::PlannedCommit
                | Event::StagedSegments
                | Event::RemapIndex
        )
    })
}

/// Builds most indexes at the start, sometimes over different fragments or in two segments.
fn generate_initial_indexes(generator: &mut Generator) {
    let is_compaction = generator.config.profile == WorkloadProfile::Compaction;
    let needs_added_column = [patch::REPLACE_FILE_ACTION, drop_column::ACTION]
        .iter()
        .any(|name| generator.sequence.has_action(name));
    if needs_added_column && generator.choices.draw_bool(Half) {
        _ = add_column::generate_add_column(generator);
    }
    for (position, index) in generator.indexes.clone().into_iter().enumerate() {
        // Compaction is hardest on fragments of several sizes that not all indexes cover.
        let append_probability = match position {
            _ if is_compaction => Half,
            0 => Never,
            _ => Quarter,
        };
        if generator.choices.draw_bool(append_probability) {
            _ = append::generate_append(generator);
        }
        if !generator.choices.draw_bool(Low) && generator.latest.get_index(&index.name).is_err() {
            _ = generator.push(CreateIndex(index));
        }
    }
    if generator.choices.draw_bool(Half) {
        _ = append::generate_append(generator);
        if generator.choices.draw_bool(if is_compaction { ThreeQuarters } else { Quarter }) {
            _ = generator
                .push(OptimizeIndices { num_indices_to_merge: Some(0), ..Default::default() });
        }
    }
}

fn generate_final_reads(generator: &mut Generator) {
    generator.push_check();
    for _ in 0..generator.choices.draw_in(FINAL_QUERY_COUNTS) {
        _ = query::generate_query(generator);
    }
    // Another branch or a cleanup is more likely than a plain write to corrupt an old version.
    let has_cleanup = generator
        .sequence
        .steps
        .iter()
        .any(|step| step.operation.list_events().contains(&Event::VersionCleanup));
    let probability = if generator.branch_count > 1 || has_cleanup { ThreeQuarters } else { Low };
    if let Some(actor) = generator.choices.choose_any(generator.actor_snapshots.keys().copied())
        && generator.choices.draw_bool(probability)
    {
        generator.run_as(actor, Generator::push_check);
    }
}

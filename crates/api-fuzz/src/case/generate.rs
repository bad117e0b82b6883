//! Generates a case: a table, a few writes with queries between them, and a final compaction.

use super::{ApiCall, ApiStep, TableApiCase, registry::CallKind};
use crate::generate::SwarmGenerator;

/// A kind may not apply to the schema, so the generator draws again.
const MAX_ATTEMPT_COUNT: usize = 8;

pub fn generate_case(input: &[u8]) -> TableApiCase {
    let generator = &mut SwarmGenerator::new(input);
    let mut steps = Vec::from_iter(generate_named(generator, "create"));
    if generator.is_enabled("first_index", 25) {
        steps.extend(generate_named(generator, "create_index"));
        steps.extend(generator.draw_list(0..=2, |it| generate_step(it, ApiCall::QUERIES)));
    }
    let has_races = generator.is_enabled("races", 15);
    if has_races {
        steps.extend(generate_named(generator, "open").map(|step| ApiStep { handle: 1, ..step }));
    }
    let write_count = if generator.draw_percent(80) { 3..=7 } else { 8..=14 };
    for _ in 0..generator.draw_in(write_count) {
        let has_fork = generator.has_fork;
        let draw_handle = |generator: &mut SwarmGenerator| match () {
            () if has_fork && generator.draw_percent(50) => 2,
            () => usize::from(has_races && generator.draw_percent(45)),
        };
        let handle = draw_handle(generator);
        steps.extend(
            generate_step(generator, ApiCall::OPERATIONS).map(|step| ApiStep { handle, ..step }),
        );
        let is_index_step = matches!(
            steps.last().map(|step| &step.call),
            Some(ApiCall::CreateIndex(_) | ApiCall::MaintainIndex(_))
        );
        if generator.draw_percent(if is_index_step { 80 } else { 30 }) {
            let handle = if generator.draw_percent(80) { handle } else { draw_handle(generator) };
            let queries = generator.draw_list(1..=3, |it| generate_step(it, ApiCall::QUERIES));
            steps.extend(queries.into_iter().map(|step| ApiStep { handle, ..step }));
        }
    }
    // A write that Lance should have rejected often shows only when the table is next rewritten.
    let create_default = |call| ApiStep { handle: 0, call, options: Default::default() };
    if has_races {
        steps.push(create_default(ApiCall::Open(Default::default())));
    }
    steps.extend(generator.draw_list(1..=3, |it| generate_step(it, ApiCall::QUERIES)));
    steps.push(create_default(ApiCall::Compact(Default::default())));
    steps.push(create_default(ApiCall::Inspect(Default::default())));
    steps.extend(generate_step(generator, ApiCall::QUERIES));
    TableApiCase { steps }
}

fn generate_named(generator: &mut SwarmGenerator, name: &str) -> Option<ApiStep> {
    (ApiCall::OPERATIONS.iter().find(|kind| kind.name == name)?.generate)(generator)
}

fn generate_step(generator: &mut SwarmGenerator, kinds: &[CallKind]) -> Option<ApiStep> {
    (0..MAX_ATTEMPT_COUNT).find_map(|_| {
        // Which queries apply already depends on the case's columns and indexes.
        let is_query =
            |kind: &CallKind| ApiCall::QUERIES.iter().any(|query| query.name == kind.name);
        let kind = generator.choose_weighted(kinds, |generator, kind| {
            kind.weight * if is_query(kind) { 1 } else { generator.get_weight(kind.name) }
        })?;
        (kind.generate)(generator)
    })
}

//! What the operations on indexes share.

use table::types::VECTOR_WIDTH;

use super::prelude::*;

const SMALL_PAGE_ROWS: i64 = 2;
/// The first two elements of each centroid. Fixed centroids make a build deterministic, and the
/// last is so distant that its partition is empty.
const CENTROIDS: [[f64; 2]; MAX_EXTRA_PARTITIONS + 1] = [[0.0, 0.0], [3.0, 9.0], [9000.0, 0.0]];
const SUB_VECTOR_COUNT: usize = 2;

/// Every element of code `n` is `n`.
const CREATE_CODEBOOK: &str = "\
def create_codebook(width, count):
    return pa.array([[code] * width for code in range(256)] * count, pa.list_(pa.float32(), width))";

/// A vector index stores stable row ids, which it cannot combine with the address moves of a
/// deferred compaction. Earlier releases reject that compaction instead.
const VECTOR_INDEX_AFTER_DEFERRAL: ErrorRule =
    ErrorRule::with_message("Cannot create a vector index", Releases::Since(17));

/// Returns the error that a build of `index` may give after a deferred compaction.
pub fn get_deferred_moves_rule(
    context: &StepContext,
    index: &IndexDefinition,
) -> Option<ErrorRule> {
    let is_affected = index.kind.get_family() == IndexFamily::Vector
        && context.latest.table.stable_row_ids
        && context.latest.has_had(Event::DeferredCompaction);
    is_affected.then_some(VECTOR_INDEX_AFTER_DEFERRAL)
}

/// Returns the path of the field that `index` is built on.
pub fn get_index_path(index: &IndexDefinition, snapshot: &Snapshot) -> Applicable<String> {
    let Field { name, data_type, .. } = &snapshot.get_column(&index.column)?.field;
    Ok(data_type.get_column_path().get_field_path(name))
}

/// Adds the arguments that `create_index`, `create_scalar_index` and `create_index_uncommitted` share.
pub fn with_index_arguments(
    call: Call,
    index: &IndexDefinition,
    snapshot: &Snapshot,
) -> Applicable<Call> {
    let call = call
        .with_argument(get_index_path(index, snapshot)?)
        .with_argument(get_index_type(index))
        .with_argument(&index.name)
        .with_flag(
            "with_position",
            index.with_position && index.kind.get_family() == IndexFamily::FullText,
        );
    if index.kind.get_family() != IndexFamily::Vector {
        return Ok(call);
    }
    let pad =
        |start: &[f64; 2]| start.iter().copied().pad_using(VECTOR_WIDTH, |_| 0.0).collect_vec();
    let centroids = CENTROIDS[..=index.extra_partitions].iter().map(pad).collect_vec();
    let call = call.with_keyword("num_partitions", centroids.len()).with_keyword(
        "ivf_centroids",
        Call::global("pa.array")
            .with_argument(centroids)
            .with_argument(Argument::Type(ColumnType::VECTOR)),
    );
    if !index.kind.uses_product_quantizer() {
        return Ok(call);
    }
    let codebook = Call::function("create_codebook", CREATE_CODEBOOK)
        .with_argument(VECTOR_WIDTH / SUB_VECTOR_COUNT)
        .with_argument(SUB_VECTOR_COUNT);
    Ok(call.with_keyword("num_sub_vectors", SUB_VECTOR_COUNT).with_keyword("pq_codebook", codebook))
}

/// Returns the name of a built-in index type, or an `IndexConfig` if it needs parameters.
fn get_index_type(index: &IndexDefinition) -> Argument {
    let mut parameters = std::collections::BTreeMap::new();
    if let Some(name) = index.kind.get_page_size_parameter().filter(|_| index.small_pages) {
        parameters.insert(name.to_owned(), SMALL_PAGE_ROWS.into());
    }
    if index.kind == IndexKind::Json {
        parameters.insert("target_index_type".into(), IndexKind::Btree.get_lance_name().into());
        parameters.insert("path".into(), table::index::INNER_FIELD.into());
    }
    match (index.kind.get_family(), index.kind.get_built_in_name()) {
        (IndexFamily::FullText | IndexFamily::Vector, _) => index.kind.get_lance_name().into(),
        (_, Some(name)) if parameters.is_empty() => name.into(),
        _ => Call::global("IndexConfig")
            .with_argument(index.kind.get_lance_name())
            .with_argument(Value::Struct(parameters))
            .into(),
    }
}

pub fn list_index_capabilities(index: &IndexDefinition) -> Vec<Capability> {
    Vec::from_iter((index.kind == IndexKind::Fm).then_some(Capability::Fm))
}

/// The coverage rule of a write in place. `prune_updated_fields_from_indices` takes the written
/// fragments out of an index whose column `is_rewritten`. Under a tagged fragment reuse index,
/// `withdraw_rewritten_coverage` also takes out the other outputs of the same compaction.
pub fn get_in_place_coverage_rule(
    transition: &Transition,
    is_rewritten: bool,
    rows: UncoveredRows,
) -> CoverageRule {
    let is_written = |row: &TableRow| {
        row.change != RowChange::Unchanged && Some(row.get_fragment()) == rows.source
    };
    let may_lose = is_rewritten
        && (transition.session.has_tagged_reuse_index
            || transition.predicted.rows.values().any(is_written));
    if may_lose { CoverageRule::Optional } else { CoverageRule::Preserved }
}

/// Whether an index that is built through the step's handle must cover `rows`: the handle has their
/// fragment, and no concurrent commit has made `check_create_index_txn` take it out.
pub fn is_indexable(transition: &Transition, rows: UncoveredRows) -> bool {
    let mut concurrent_events = transition.before.list_events_since(transition.handle.time);
    transition.handle.layout.has_fragment(rows.fragment)
        && !concurrent_events
            .any(|event| matches!(event, Event::InPlaceRewrite | Event::Overwrite | Event::Restore))
}

/// Requires that a rebuild of the index `name` has kept none of its old segments.
pub fn require_new_segments(transition: &Transition, name: &str) -> OracleResult {
    let old_uuids =
        transition.before.layout.list_segments(name).map(|segment| &segment.uuid).collect_vec();
    if !transition
        .observed
        .layout
        .list_segments(name)
        .any(|segment| old_uuids.contains(&&segment.uuid))
    {
        return Ok(());
    }
    let expected = Expected::Including(to_row(transition.handle.version));
    let actual = vec![vec!["the old segments".into()]];
    Err(Violation::from_read(
        Symptom::NoEffect,
        metadata::list_segment_versions(name),
        expected,
        actual,
    )
    .with_index(name))
}

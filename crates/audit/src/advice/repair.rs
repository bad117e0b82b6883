//! Renders the pylance calls that rebuild or drop an index. Every name is escaped.

use itertools::Itertools;
use serde_json::{Value, json};
use table::{
    index::{IndexFamily, IndexKind},
    python::{Arguments, render_bool, render_list, render_string},
    scan::Granularity,
};

use crate::{
    metadata::index::{AuditedIndex, BITMAP_FILE},
    verdict::{CheckStatus, CheckVerdict},
};

/// The largest `num_bits` of a quantizer that is taken at face value.
const MAX_QUANTIZER_BITS: u64 = 16;

/// Returns the repair of each of the `indexes`, if it needs one.
pub fn list_repairs(indexes: &[AuditedIndex], verdicts: &[CheckVerdict]) -> Vec<Option<String>> {
    let mut repairs = Vec::new();
    for (index, verdict) in indexes.iter().zip(verdicts) {
        let needs_repair = verdict.status.needs_repair() || verdict.is_implicated;
        repairs.push(needs_repair.then(|| match verdict.persists_after_rebuild {
            true => render_drop(index),
            false => render_rebuild(index, verdict.profile.vector_count),
        }));
    }
    // After a repair, Lance may switch to an unused index of the column, which may be corrupt too.
    for (position, index) in indexes.iter().enumerate() {
        if !matches!(verdicts[position].status, CheckStatus::Unused)
            || index.covered_fragments.is_empty()
        {
            continue;
        }
        let is_corrupt_alternative = |other: &usize| {
            verdicts[*other].status.needs_repair()
                && indexes[*other].get_column_path() == index.get_column_path()
                && indexes[*other].get_family() == index.get_family()
        };
        if let Some(other) = (0..indexes.len()).find(is_corrupt_alternative) {
            let is_dropped = repairs[other] == Some(render_drop(&indexes[other]));
            repairs[position] = Some(match is_dropped && indexes[other].kind == index.kind {
                true => render_drop(index),
                false => render_rebuild(index, None),
            });
        }
    }
    repairs
}

pub fn render_drop(index: &AuditedIndex) -> String {
    format!("dataset.drop_index({})", render_string(&index.name))
}

/// Renders the call that rebuilds `index` with its options, or drops it if that is impossible.
fn render_rebuild(index: &AuditedIndex, vector_count: Option<usize>) -> String {
    // Only its files record the kind of a vector index, and they may be missing.
    let Some(kind) = index.kind else { return render_drop(index) };
    let build_arguments = |index_type: String| {
        Arguments::of([render_string(&index.get_column_path()), index_type])
            .with("name", render_string(&index.name))
            .with_true("replace", true)
    };
    let kind_name = render_string(kind.get_lance_name());
    match kind.get_family() {
        IndexFamily::Vector => {
            match add_vector_options(index, vector_count, build_arguments(kind_name)) {
                Some(arguments) => format!("dataset.create_index({arguments})"),
                None => render_drop(index),
            }
        }
        IndexFamily::FullText => {
            let granularity =
                format!("lance.query.DocumentGranularity.{}", Granularity::ListElement);
            let arguments = build_arguments(kind_name)
                .with_some("document_granularity", index.is_per_element().then_some(granularity));
            let options = render_json(&index.get_text_options().into());
            format!("dataset.create_scalar_index({arguments}, **{options})")
        }
        _ => {
            let options = render_json(&get_scalar_options(index, kind));
            let config = format!("lance.indices.IndexConfig({kind_name}, {options})");
            format!("dataset.create_scalar_index({})", build_arguments(config))
        }
    }
}

fn render_json(value: &Value) -> String {
    match value {
        Value::Null => "None".to_owned(),
        Value::Bool(value) => render_bool(*value).to_owned(),
        Value::Number(_) | Value::String(_) => value.to_string(),
        Value::Array(items) => render_list(items.iter().map(render_json)),
        Value::Object(entries) => {
            let render_entry = |(name, value): (&String, _)| {
                format!("{}: {}", render_string(name), render_json(value))
            };
            format!("{{{}}}", entries.iter().map(render_entry).join(", "))
        }
    }
}

fn get_scalar_options(index: &AuditedIndex, kind: IndexKind) -> Value {
    // Each option with its key in the footer metadata.
    let footer_keys: &[(&str, &str)] = match kind {
        IndexKind::Btree => &[("zone_size", "batch_size")],
        IndexKind::ZoneMap => &[("rows_per_zone", "rows_per_zone")],
        IndexKind::BloomFilter => {
            &[("number_of_items", "bloomfilter_item"), ("probability", "bloomfilter_probability")]
        }
        IndexKind::Rtree => &[("page_size", "page_size")],
        IndexKind::Json => {
            let target =
                if index.has_file(BITMAP_FILE) { IndexKind::Bitmap } else { IndexKind::Btree };
            return json!({
                "path": index.details["path"],
                "target_index_type": target.get_lance_name(),
                "target_index_parameters": get_scalar_options(index, target).to_string(),
            });
        }
        _ => &[],
    };
    let options = footer_keys.iter().map(|&(option, key)| (option, index.get_footer_value(key)));
    options.filter(|(_, value)| !value.is_null()).collect()
}

/// Returns `None` if `vector_count` is too small to train the index.
fn add_vector_options(
    index: &AuditedIndex,
    vector_count: Option<usize>,
    arguments: Arguments,
) -> Option<Arguments> {
    // These footer values are lists of JSON strings.
    let parse_first = |key: &str| {
        let value = index.get_footer_value(key);
        let mut strings = value.as_array().into_iter().flatten().filter_map(Value::as_str);
        strings.find_map(|json| serde_json::from_str(json).ok()).unwrap_or(Value::Null)
    };
    let (storage, graph) =
        (parse_first("storage_metadata"), parse_first("lance:hnsw")["params"].take());
    let bits = storage["nbits"].as_u64().or(storage["num_bits"].as_u64());
    let sub_vectors = storage["num_sub_vectors"].as_u64();
    let code_count = sub_vectors.and(bits).map_or(1, |bits| 1 << bits.min(MAX_QUANTIZER_BITS));
    let vector_count = vector_count.unwrap_or(usize::MAX);
    (vector_count >= code_count).then(|| {
        arguments
            .with("metric", render_string(&index.get_metric()))
            .with_some("num_partitions", index.count_partitions().map(|it| it.min(vector_count)))
            .with_some("num_sub_vectors", sub_vectors)
            .with_some("num_bits", bits)
            .with_some("m", graph["m"].as_u64())
            .with_some("ef_construction", graph["ef_construction"].as_u64())
            .with_some("max_level", graph["max_level"].as_u64())
    })
}

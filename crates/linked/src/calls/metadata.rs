//! Reads the fragments, indexes and versions of a table.

use frozen_lance_table::{format::IndexMetadata, system_index::is_system_index};
use itertools::Itertools;
use lance::{Dataset, Result, index::DatasetIndexExt};
use serde_json::json;

use super::{arguments::CallArguments, namespace::Object};
use crate::scan::get_fragment;

fn list_column_names(dataset: &Dataset) -> Vec<&String> {
    dataset.schema().fields.iter().map(|field| &field.name).collect()
}

fn list_fragment_ids(segment: &IndexMetadata) -> Vec<u32> {
    segment.fragment_bitmap.iter().flatten().collect()
}

/// Returns the segments of the index that the first argument names.
async fn load_segments(
    dataset: &Dataset,
    arguments: CallArguments<'_>,
) -> Result<Vec<IndexMetadata>> {
    dataset.load_indices_by_name(&arguments.get::<String>(0)?).await
}

pub async fn describe_layout(dataset: &mut Dataset, _: CallArguments<'_>) -> Result<Object> {
    let (mut fragments, mut segments) = (Vec::new(), Vec::new());
    for fragment in dataset.get_fragments() {
        let physical_rows = fragment.physical_rows().await?;
        fragments.push(json!({"id": fragment.id(), "physical_rows": physical_rows}));
    }
    for segment in dataset.load_indices().await?.iter().filter(|it| !is_system_index(it)) {
        let (uuid, fragment_ids) = (segment.uuid.to_string(), list_fragment_ids(segment));
        segments.push(json!({"index": segment.name, "uuid": uuid, "fragments": fragment_ids}));
    }
    let columns = list_column_names(dataset);
    Object::from_serializable(
        json!({"columns": columns, "fragments": fragments, "segments": segments}),
    )
}

pub async fn list_columns(dataset: &mut Dataset, _: CallArguments<'_>) -> Result<Object> {
    Object::from_serializable(list_column_names(dataset).into_iter().enumerate().collect_vec())
}

pub async fn list_fragments(dataset: &mut Dataset, _: CallArguments<'_>) -> Result<Object> {
    Object::from_serializable(dataset.fragments().iter().map(|fragment| fragment.id).collect_vec())
}

/// Returns the id of each fragment, and the number of its data and deletion files.
pub async fn count_files(dataset: &mut Dataset, _: CallArguments<'_>) -> Result<Object> {
    let counts = dataset.fragments().iter().map(|fragment| {
        (fragment.id, fragment.files.len() + usize::from(fragment.deletion_file.is_some()))
    });
    Object::from_serializable(counts.collect_vec())
}

/// Returns, for each data file of a fragment, the top-level column of each of its fields.
pub async fn list_file_columns(
    dataset: &mut Dataset,
    arguments: CallArguments<'_>,
) -> Result<Object> {
    let fragment = get_fragment(dataset, arguments.get(0)?)?;
    let find_column = |&id: &i32| Some(&dataset.schema().field_ancestry_by_id(id)?[0].name);
    let files = fragment.metadata().files.iter();
    let columns = files.map(|file| file.fields.iter().map(find_column).collect_vec());
    Object::from_serializable(columns.collect_vec())
}

pub async fn list_indexes(dataset: &mut Dataset, _: CallArguments<'_>) -> Result<Object> {
    let indexes = dataset.describe_indices(None).await?;
    Object::from_serializable(indexes.iter().map(|index| index.name()).collect_vec())
}

pub async fn list_covered_fragments(
    dataset: &mut Dataset,
    arguments: CallArguments<'_>,
) -> Result<Object> {
    let segments = load_segments(dataset, arguments).await?;
    Object::from_serializable(segments.iter().flat_map(list_fragment_ids).collect_vec())
}

pub async fn list_segment_versions(
    dataset: &mut Dataset,
    arguments: CallArguments<'_>,
) -> Result<Object> {
    let segments = load_segments(dataset, arguments).await?;
    Object::from_serializable(segments.iter().map(|it| it.dataset_version).collect_vec())
}

pub async fn count_segments(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    Object::from_serializable(load_segments(dataset, arguments).await?.len())
}

pub async fn list_versions(dataset: &mut Dataset, _: CallArguments<'_>) -> Result<Object> {
    Object::from_serializable(dataset.versions().await?.iter().map(|it| it.version).collect_vec())
}

pub async fn get_tag_version(
    dataset: &mut Dataset,
    arguments: CallArguments<'_>,
) -> Result<Object> {
    let tags = dataset.tags().list().await?;
    Object::from_serializable(tags.get(&arguments.get::<String>(0)?).map(|tag| tag.version))
}

pub async fn get_parent_version(
    dataset: &mut Dataset,
    arguments: CallArguments<'_>,
) -> Result<Object> {
    let (branches, name) = (dataset.list_branches().await?, arguments.get::<Option<String>>(0)?);
    Object::from_serializable(name.and_then(|name| Some(branches.get(&name)?.parent_version)))
}

/// Returns each address, and its current address or null if a compaction has removed its row.
pub async fn remap_addresses(
    dataset: &mut Dataset,
    arguments: CallArguments<'_>,
) -> Result<Object> {
    let reuse_index = dataset.frag_reuse_index().await?;
    let remap = |old| (old, reuse_index.as_ref().map_or(Some(old), |it| it.remap_row_id(old)));
    Object::from_serializable(arguments.get::<Vec<u64>>(0)?.into_iter().map(remap).collect_vec())
}

pub async fn count_reuse_versions(dataset: &mut Dataset, _: CallArguments<'_>) -> Result<Object> {
    let reuse_index = dataset.frag_reuse_index().await?;
    Object::from_serializable(reuse_index.map_or(0, |index| index.details.versions.len()))
}

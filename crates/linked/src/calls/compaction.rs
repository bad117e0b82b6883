//! Compaction, and the fragment reuse index.

use std::sync::Arc;

use lance::table::format::{
    Fragment,
    pb::{FragmentReuseIndexDetails, fragment_reuse_index_details::Content},
};
use lance::{
    Dataset, Error, Result,
    dataset::{
        index::{DatasetIndexRemapperOptions, frag_reuse::cleanup_frag_reuse_index},
        optimize::{
            CompactionOptions, CompactionTask, TaskData, commit_compaction, compact_files,
            plan_compaction, remapping::remap_column_index,
        },
        transaction::{Operation, RewriteGroup},
    },
    index::frag_reuse::frag_reuse_entry_appending,
};
use prost::Message;
use serde::Deserialize;
use table::{backend::Argument, index::Value};

use super::{arguments::CallArguments, namespace::Object, writes::commit_operation};
use crate::scan::get_fragment;

pub const OPTION_KEYWORDS: &[&str] = &[
    "target_rows_per_fragment",
    "materialize_deletions_threshold",
    "defer_index_remap",
    "compaction_mode",
    "batch_size",
    "max_bytes_per_file",
    "max_source_fragments",
    "num_threads",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CommitOptions {
    defer_index_remap: bool,
}

/// As in pylance, keywords override the table's configuration.
fn parse_options(dataset: &Dataset, arguments: CallArguments) -> Result<CompactionOptions> {
    let defaults = CompactionOptions::from_dataset_config(dataset.config())?;
    let mode = arguments.get_keyword::<String>("compaction_mode")?;
    Ok(CompactionOptions {
        target_rows_per_fragment: arguments
            .get_keyword("target_rows_per_fragment")?
            .unwrap_or(defaults.target_rows_per_fragment),
        materialize_deletions_threshold: arguments
            .get_keyword("materialize_deletions_threshold")?
            .unwrap_or(defaults.materialize_deletions_threshold),
        defer_index_remap: arguments.get_flag("defer_index_remap")?,
        compaction_mode: mode.map(|mode| mode.as_str().try_into()).transpose()?,
        batch_size: arguments.get_keyword("batch_size")?,
        max_bytes_per_file: arguments.get_keyword("max_bytes_per_file")?,
        max_source_fragments: arguments.get_keyword("max_source_fragments")?,
        num_threads: arguments.get_keyword("num_threads")?,
        ..defaults
    })
}

pub async fn compact_table(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let options = parse_options(dataset, arguments)?;
    Object::from_serializable(compact_files(dataset, options, None).await?)
}

pub async fn plan_tasks(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let plan = plan_compaction(dataset, &parse_options(dataset, arguments)?).await?;
    Ok(Object::Tasks(plan.compaction_tasks().collect()))
}

pub async fn create_tasks(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let mut fragments = Vec::new();
    for id in arguments.get::<Vec<u32>>(0)? {
        fragments.push(get_fragment(dataset, id)?.metadata().clone());
    }
    Ok(Object::Tasks(vec![CompactionTask {
        task: TaskData { fragments },
        read_version: dataset.version_id(),
        options: parse_options(dataset, arguments)?,
    }]))
}

pub async fn execute_tasks(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let Object::Tasks(tasks) = arguments.get_object(0)? else {
        return Err(arguments.create_error());
    };
    let mut results = Vec::new();
    for task in tasks {
        results.push(task.execute(dataset).await?);
    }
    Ok(Object::RewriteResults(results))
}

pub async fn commit_tasks(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let Object::RewriteResults(results) = arguments.get_object(0)? else {
        return Err(arguments.create_error());
    };
    let mut selected = Vec::new();
    for index in arguments.get::<Vec<usize>>(1)? {
        let result = results.get(index).ok_or_else(|| Error::not_found(format!("task {index}")))?;
        selected.push(result.clone());
    }
    let mut options = CompactionOptions::from_dataset_config(dataset.config())?;
    if let Some(CommitOptions { defer_index_remap }) = arguments.get_keyword("options")? {
        options.defer_index_remap = defer_index_remap;
    }
    let remapper = Arc::new(DatasetIndexRemapperOptions::default());
    Object::from_serializable(commit_compaction(dataset, selected, remapper, &options).await?)
}

/// Gives a fragment a new id, and records that in a tagged fragment reuse index.
pub async fn renumber_fragment(
    dataset: &mut Dataset,
    arguments: CallArguments<'_>,
) -> Result<Object> {
    let Argument::Value(Value::Bytes(details)) = arguments.get_raw(2)? else {
        return Err(arguments.create_error());
    };
    let Some(Content::Inline(content)) = FragmentReuseIndexDetails::decode(&details[..])?.content
    else {
        return Err(arguments.create_error());
    };
    let old_fragment = get_fragment(dataset, arguments.get(0)?)?.metadata().clone();
    let new_fragments = vec![Fragment { id: arguments.get(1)?, ..old_fragment.clone() }];
    let operation = Operation::Rewrite {
        groups: vec![RewriteGroup { old_fragments: vec![old_fragment], new_fragments }],
        rewritten_indices: Vec::new(),
        frag_reuse_index: Some(frag_reuse_entry_appending(dataset, content.transitions).await?),
    };
    commit_operation(dataset, operation).await
}

/// Does nothing on a table without a fragment reuse index.
pub async fn remap_index(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    if dataset.frag_reuse_index().await?.is_some() {
        let path: String = arguments.get(0)?;
        remap_column_index(dataset, &[&path], arguments.get(1)?).await?;
    }
    Ok(Object::NONE)
}

pub async fn clean_reuse_index(dataset: &mut Dataset, _: CallArguments<'_>) -> Result<Object> {
    cleanup_frag_reuse_index(dataset).await?;
    Ok(Object::NONE)
}

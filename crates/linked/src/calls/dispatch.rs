//! The methods and keywords that the linked backend implements.

use futures::{FutureExt, future::LocalBoxFuture};
use lance::{Dataset, Result};
use table::backend::{Argument, Call, Receiver};

use super::{
    arguments::CallArguments,
    compaction, indexes, metadata,
    namespace::{Namespace, Object},
    reads, versions, writes,
};

pub async fn evaluate_call(namespace: &mut Namespace, call: &Call) -> Result<Object> {
    let arguments = CallArguments::new(namespace, call);
    let Some((handle, arguments)) = find_handle(arguments) else {
        return call_function(arguments)?.await;
    };
    // As in pylance, a call that fails does not move its handle.
    let mut dataset = namespace.get_dataset(handle)?.clone();
    let result = call_method(&mut dataset, arguments)?.await?;
    if let Argument::Variable(variable) = handle {
        namespace.variables.insert(*variable, dataset.into());
    }
    Ok(result)
}

/// Returns the handle that is the receiver of a chain or the first argument of a Python function,
/// and the remaining arguments.
fn find_handle(arguments: CallArguments<'_>) -> Option<(&'_ Argument, CallArguments<'_>)> {
    use table::backend::Variable::Handle;
    if let Some(previous) = arguments.get_previous_call() {
        return Some((find_handle(previous)?.0, arguments));
    }
    let (first, remaining) = match &arguments.call.receiver {
        Receiver::Global => return None,
        Receiver::Object(object) => (&**object, arguments),
        Receiver::Definition(_) => (arguments.get_raw(0).ok()?, arguments.skip(1)),
    };
    matches!(first, Argument::Variable(Handle(_))).then_some((first, remaining))
}

/// Checks the keywords of the call, and boxes the future of its `function`. The caller's stack
/// frame is gone before that runs: unoptimized, it has room for every future.
macro_rules! dispatch {
    ($arguments:ident, $inputs:tt, $($method:pat => $function:path $(, $keywords:expr)?;)*) => {
        match $arguments.call.method {
            $($method => {
                $arguments.check_keywords(&[$(&$keywords[..],)? &[][..]].concat())?;
                Ok($function $inputs.boxed_local())
            })*
            _ => Ok(evaluate_expression($arguments).boxed_local()),
        }
    };
}

async fn evaluate_expression(arguments: CallArguments<'_>) -> Result<Object> {
    Object::from_serializable(arguments.check_keywords(&[])?.evaluate_expression()?)
}

fn call_function(arguments: CallArguments<'_>) -> Result<LocalBoxFuture<'_, Result<Object>>> {
    dispatch! { arguments, (arguments),
        "lance.write_dataset" => writes::create_table, writes::WRITE_KEYWORDS;
        "lance.dataset" => versions::open_table, versions::OPEN_KEYWORDS;
        "checkout_version" => versions::open_branch;
        "LanceDataset.drop" => versions::drop_table;
    }
}

fn call_method<'a>(
    dataset: &'a mut Dataset,
    arguments: CallArguments<'a>,
) -> Result<LocalBoxFuture<'a, Result<Object>>> {
    dispatch! { arguments, (dataset, arguments),
        "insert" => writes::insert_rows, writes::WRITE_KEYWORDS;
        "delete" => writes::delete_rows;
        "update" => writes::update_rows;
        "execute" => writes::execute_merge_insert;
        "add_columns" => writes::add_columns, ["batch_size"];
        "merge" => writes::join_columns;
        "merge_columns" => writes::merge_columns, ["batch_size"];
        "drop_columns" => writes::drop_columns;
        "alter_columns" => writes::alter_column;
        "update_columns" => writes::update_columns, ["with_offsets"];
        "replace_file" => writes::replace_file;
        "commit_overlay" => writes::commit_overlay;

        "create_index" | "create_scalar_index" => indexes::create_index, indexes::INDEX_KEYWORDS;
        "stage_segments" => indexes::stage_segments, indexes::INDEX_KEYWORDS;
        "commit_existing_index_segments" => indexes::commit_segments;
        "optimize.optimize_indices" => indexes::optimize_indices, indexes::OPTIMIZE_KEYWORDS;
        "drop_index" => indexes::drop_index;
        "prewarm_index" | "prewarm_fills_cache" => indexes::prewarm_index;

        "optimize.compact_files" => compaction::compact_table, compaction::OPTION_KEYWORDS;
        "plan_tasks" => compaction::plan_tasks, compaction::OPTION_KEYWORDS;
        "create_tasks" => compaction::create_tasks, compaction::OPTION_KEYWORDS;
        "execute_tasks" => compaction::execute_tasks;
        "commit_tasks" => compaction::commit_tasks, ["options"];
        "renumber_fragment" => compaction::renumber_fragment;
        "remap_column_index" => compaction::remap_index;
        "cleanup_frag_reuse_index" => compaction::clean_reuse_index;

        "checkout_latest" => versions::checkout_latest;
        "restore" => versions::restore_version;
        "update_config" => versions::update_config;
        "create_branch" => versions::create_branch;
        "shallow_clone" => versions::clone_table;
        "tags.create" => versions::create_tag;
        "cleanup_old_versions" => versions::remove_old_versions, versions::CLEANUP_KEYWORDS;

        "to_table" => reads::read_table;
        "read_pages" => reads::read_pages;
        "explain_plan" => reads::explain_plan;
        "count_rows" => reads::count_rows;
        "take" | "_take_rows" => reads::take_rows;
        "read_blobs" => reads::read_blobs;
        "validate" => reads::validate_table;

        "describe_layout" => metadata::describe_layout;
        "list_columns" => metadata::list_columns;
        "list_fragments" => metadata::list_fragments;
        "count_files" => metadata::count_files;
        "list_file_columns" => metadata::list_file_columns;
        "list_indexes" => metadata::list_indexes;
        "list_covered_fragments" => metadata::list_covered_fragments;
        "list_segment_versions" => metadata::list_segment_versions;
        "count_segments" => metadata::count_segments;
        "list_versions" => metadata::list_versions;
        "get_tag_version" => metadata::get_tag_version;
        "get_parent_version" => metadata::get_parent_version;
        "remap_addresses" => metadata::remap_addresses;
        "count_frag_reuse_versions" => metadata::count_reuse_versions;
    }
}

//! Opens and drops tables, and manages their versions, branches and tags.

use std::collections::BTreeMap;

use lance::{
    Dataset, Result,
    dataset::{builder::DatasetBuilder, cleanup::CleanupPolicyBuilder},
    io::ObjectStore,
};
use serde_json::json;
use table::backend::Receiver;

use super::{arguments::CallArguments, namespace::Object};

pub const OPEN_KEYWORDS: &[&str] = &["session", "version"];
pub const CLEANUP_KEYWORDS: &[&str] = &["retain_versions", "error_if_tagged_old_versions"];

pub async fn remove_directory(uri: &str) -> Result<()> {
    let (store, path) = ObjectStore::from_uri(uri).await?;
    store.remove_dir_all(path).await
}

pub async fn drop_table(arguments: CallArguments<'_>) -> Result<Object> {
    remove_directory(&arguments.get::<String>(0)?).await?;
    Ok(Object::NONE)
}

pub async fn open_table(arguments: CallArguments<'_>) -> Result<Object> {
    Ok(load_dataset(arguments).await?.into())
}

pub async fn open_branch(arguments: CallArguments<'_>) -> Result<Object> {
    let open = arguments.get_previous_call().filter(|open| open.call.method == "lance.dataset");
    let open = open.ok_or_else(|| arguments.create_error())?.check_keywords(OPEN_KEYWORDS)?;
    Ok(load_dataset(open).await?.checkout_version(arguments.get_reference(0)?).await?.into())
}

async fn load_dataset(arguments: CallArguments<'_>) -> Result<Dataset> {
    let mut builder = DatasetBuilder::from_uri(arguments.get::<String>(0)?);
    if let Some(session) = arguments.call.get_keyword("session") {
        let Some(Receiver::Object(owner)) =
            arguments.get_nested_call(session).map(|nested| &nested.call.receiver)
        else {
            return Err(arguments.create_error());
        };
        builder = builder.with_session(arguments.namespace.get_dataset(owner)?.session());
    }
    if let Some(version) = arguments.get_keyword("version")? {
        builder = builder.with_version(version);
    }
    builder.load().await
}

pub async fn checkout_latest(dataset: &mut Dataset, _: CallArguments<'_>) -> Result<Object> {
    dataset.checkout_latest().await?;
    Ok(Object::NONE)
}

pub async fn restore_version(dataset: &mut Dataset, _: CallArguments<'_>) -> Result<Object> {
    dataset.restore().await?;
    Ok(Object::NONE)
}

pub async fn update_config(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let entries: BTreeMap<String, String> = arguments.get(0)?;
    dataset.update_config(entries.iter().map(|(key, value)| (&**key, &**value))).await?;
    Ok(Object::NONE)
}

pub async fn create_branch(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let (name, reference) = (arguments.get::<String>(0)?, arguments.get_reference(1)?);
    Ok(dataset.create_branch(&name, reference, None).await?.into())
}

pub async fn clone_table(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let uri: String = arguments.get(0)?;
    dataset.shallow_clone(&uri, arguments.get_reference(1)?, None).await?;
    Ok(Dataset::open(&uri).await?.into())
}

pub async fn create_tag(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    dataset.tags().create(&arguments.get::<String>(0)?, arguments.get_reference(1)?).await?;
    Ok(Object::NONE)
}

pub async fn remove_old_versions(
    dataset: &mut Dataset,
    arguments: CallArguments<'_>,
) -> Result<Object> {
    let retained_count =
        arguments.get_keyword("retain_versions")?.ok_or_else(|| arguments.create_error())?;
    let rejects_tagged = arguments.get_keyword("error_if_tagged_old_versions")?.unwrap_or(true);
    let policy = CleanupPolicyBuilder::default().retain_n_versions(dataset, retained_count).await?;
    let policy = policy.error_if_tagged_old_versions(rejects_tagged).build();
    let statistics = dataset.cleanup_with_policy(policy).await?;
    Object::from_serializable(json!({"old_versions": statistics.old_versions}))
}

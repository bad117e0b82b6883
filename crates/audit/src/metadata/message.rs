//! Turns Lance's error messages into report text.

use anyhow::anyhow;
use itertools::Itertools;
use table::backend::{Failure, FailureKind, inspect::Revision};

const MAX_MESSAGE_CHARACTERS: usize = 600;

/// Explains why `revision` of a table cannot be opened.
pub fn describe_open_failure(failure: &Failure, revision: &Revision) -> anyhow::Error {
    let cause = match failure.kind {
        FailureKind::Unsupported => "the table is too new for this Lance",
        _ if *revision != Revision::default() => "this version, tag or branch cannot be opened",
        _ if failure.message.contains("was not found") => {
            "this is not a Lance table: it has no manifest"
        }
        _ => "the latest manifest is inaccessible, truncated or not a Lance manifest",
    };
    anyhow!("{cause} ({})", shorten_message(&failure.message))
}

/// Puts `message` on one line, removes its source locations and truncates it.
pub fn shorten_message(message: &str) -> String {
    let is_location = |part: &&str| {
        part.contains(".rs:") && (part.starts_with('/') || part.starts_with("location"))
    };
    let text = message.split(", ").filter(|part| !is_location(part)).join(", ");
    let characters = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    characters.take(MAX_MESSAGE_CHARACTERS).collect()
}

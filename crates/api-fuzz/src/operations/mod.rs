//! One file per family of calls that write.

pub mod add_columns;
pub mod alter_column;
pub mod append;
pub mod branch;
pub mod cleanup;
pub mod compact;
pub mod configure;
pub mod create;
pub mod create_index;
pub mod delete;
pub mod drop_column;
pub mod maintain_index;
pub mod merge_insert;
pub mod metadata;
pub mod open;
pub mod overwrite;
pub mod patch;
pub mod restore;
pub mod tag;
pub mod update;

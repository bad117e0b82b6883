//! One file per family of calls that read.

pub mod blobs;
pub mod change_feed;
pub mod inspect;
pub mod scan;
pub mod sql;
pub mod take;
pub mod text_search;
pub mod vector_search;

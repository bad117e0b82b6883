//! Describes, localizes and groups findings, and matches them against known bugs.
//!
//! The executor imports this module, never the reverse: localization reads the table through
//! [`localize::TableProbe`], and confirmation reruns cases through [`confirm::CaseRunner`].

pub mod avoid;
pub mod conditions;
pub mod confirm;
mod diagnosis;
mod facts;
mod filter_pattern;
pub mod grouping;
pub mod localize;
pub mod migration;
mod row_pattern;
pub mod symptoms;
pub mod tag;
mod trigger;

pub use diagnosis::Diagnosis;

//! The model of a table: the columns, rows and indexes of each version, and the state of each actor.
//!
//! It predicts values. Lance chooses addresses, row ids and fragments, so the model reads those from
//! a scan once the oracles have accepted them.

mod allowed_error;
mod changes;
mod layout;
mod lineage;
mod session;
mod skip;
mod snapshot;

pub use allowed_error::{ErrorRule, Releases};
pub use changes::View;
pub use layout::{Fragment, Layout, Segment};
pub use session::{BranchState, CompactionPlan, Session, StagedSegments};
pub use skip::{Applicable, SkipReason, skip_if};
pub use snapshot::{
    Column, IndexState, LogicalTime, RowChange, Snapshot, SystemValues, TableRef, TableRow,
};

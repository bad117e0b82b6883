//! The imports that nearly every operation needs.

pub use itertools::Itertools;
pub use serde::{Deserialize, Serialize};
pub use table::{
    backend::{Argument, Call, Capabilities, Capability, Handle, ResultShape, Statement, Variable},
    index::{Expected, IndexFamily, IndexKind, Value},
    types::{ColumnType, Field},
};

pub use super::{
    Action, CompletedWrite, Definition, Generator, Operation, ShrinkContext, StepContext, Write,
    definition::{Arguments, ArgumentsMut, WriteSet},
};
pub use crate::{
    arguments::{validation::*, *},
    events::Event,
    generate::{
        Probability::*,
        WorkloadProfile::{Compaction, Concurrency, General, Maintenance},
    },
    model::*,
    oracles::{
        OracleResult, ReadCheck, Symptom, Transition, Violation,
        counts::Count,
        coverage::{CoverageRule, UncoveredRows},
        to_row,
    },
    queries::{Read, metadata},
};

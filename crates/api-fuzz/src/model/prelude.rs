//! The names that nearly every operation and query uses.

pub use serde::{Deserialize, Serialize};
pub use strum::VariantArray;
pub use table::python::{render_list, render_string};

pub use super::{
    CallDefinition, PlanContext, ReadPlan, RowChange, RowRelation, StepPlan, WriteEffect,
    WriteFrame, WritePlan,
};
pub use crate::{
    arguments::{KeywordOptions, OptionTable, SourceRows, SqlFilter, render_optional_filter},
    data::{Family, FieldPath, find_field},
    generate::SwarmGenerator,
};

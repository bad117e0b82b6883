//! The case: its steps, generator, tags and shrinking edits.

mod generate;
mod registry;
pub mod shrink;
pub mod tags;

use engine::validation::{ValidationError, check_limit};
use serde::{Deserialize, Serialize};

use crate::{arguments::KeywordOptions, model::HANDLE_NAMES};

pub use generate::generate_case;
pub use registry::ApiCall;

const MAX_STEP_COUNT: u64 = 500;
/// Bounds the rows and fields of one step.
const MAX_STEP_BYTES: u64 = 20_000;

/// A sequence of calls, the first of which creates the table.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableApiCase {
    pub(crate) steps: Vec<ApiStep>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApiStep {
    /// The index of the handle. One that is not open stands for the first.
    #[serde(default)]
    pub handle: usize,
    pub call: ApiCall,
    #[serde(default)]
    pub options: KeywordOptions,
}

impl TableApiCase {
    pub(crate) fn validate_steps(&self) -> Result<(), ValidationError> {
        check_limit("steps", self.steps.len() as u64, "steps", MAX_STEP_COUNT)?;
        if !matches!(self.steps.first(), Some(ApiStep { handle: 0, call: ApiCall::Create(_), .. }))
        {
            return Err(ValidationError::new(
                "steps",
                "the first step must be `create`, on handle 0",
            ));
        }
        for (index, step) in self.steps.iter().enumerate() {
            let path = format!("steps[{index}]");
            let size = serde_json::to_vec(step).expect("a step is JSON").len();
            check_limit(&path, size as u64, "bytes", MAX_STEP_BYTES)?;
            check_limit(
                &path,
                (step.handle as u64).saturating_add(1),
                "handles",
                HANDLE_NAMES.len() as u64,
            )?;
            if matches!(&step.call, ApiCall::Create(call) if call.fields.is_empty()) {
                return Err(ValidationError::new(path, "a table needs a field"));
            }
            if let Some(name) = step.options.find_undeclared(step.call.list_options()) {
                let problem = format!("`{}` has no option {name:?}", step.call.get_name());
                return Err(ValidationError::new(path, problem));
            }
        }
        Ok(())
    }
}

/// Describes each step in one line, without the keys that have their defaults.
pub fn describe_steps(case: &TableApiCase) -> Vec<String> {
    let mut json = tags::to_json(case);
    tags::remove_defaults(&mut json);
    json["steps"].as_array().into_iter().flatten().map(ToString::to_string).collect()
}

//! Validation errors of cases.

/// The reason that a case is invalid, and the path of the invalid field.
#[derive(Debug, thiserror::Error)]
#[error("{path}: {problem}")]
pub struct ValidationError {
    path: String,
    problem: String,
}

impl ValidationError {
    /// Creates an error for the field at `path`.
    pub fn new(path: impl Into<String>, problem: impl Into<String>) -> Self {
        let (path, problem) = (path.into(), problem.into());
        Self { path, problem }
    }

    /// Prefixes the path with the field `parent`.
    pub fn within(self, parent: impl std::fmt::Display) -> Self {
        let path = format!("{parent}.{}", self.path);
        Self { path, ..self }
    }
}

/// Returns an error for the field at `path` if `count`, a number of `unit`, exceeds `limit`.
pub fn check_limit(path: &str, count: u64, unit: &str, limit: u64) -> Result<(), ValidationError> {
    if count > limit {
        let problem = format!("{count} {unit} is more than the limit of {limit}");
        return Err(ValidationError::new(path, problem));
    }
    Ok(())
}

//! Python source for strings, lists and call arguments. Every string is escaped.

use std::fmt::{self, Display};

use itertools::Itertools;

/// Renders a string literal. A JSON string is also a valid Python string.
pub fn render_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

pub fn render_list(items: impl IntoIterator<Item = impl Display>) -> String {
    format!("[{}]", items.into_iter().join(", "))
}

pub fn render_bool(value: bool) -> &'static str {
    if value { "True" } else { "False" }
}

/// The argument list of a call.
#[derive(Default)]
pub struct Arguments(Vec<String>);

impl Arguments {
    pub fn of(positional: impl IntoIterator<Item = String>) -> Self {
        Self(positional.into_iter().collect())
    }

    pub fn with(self, name: &str, value: impl Display) -> Self {
        self.with_some(name, Some(value))
    }

    /// Adds the keyword argument `name` unless `value` is `None`.
    pub fn with_some(mut self, name: &str, value: Option<impl Display>) -> Self {
        self.0.extend(value.map(|value| format!("{name}={value}")));
        self
    }

    /// Adds `name=True` if `is_true`, and otherwise leaves the default.
    pub fn with_true(self, name: &str, is_true: bool) -> Self {
        self.with_some(name, is_true.then_some(render_bool(true)))
    }
}

impl Display for Arguments {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.join(", "))
    }
}

//! Keyword arguments that an operation passes through without interpreting them.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use table::python::{render_bool, render_list, render_string};

use crate::generate::SwarmGenerator;

/// Each keyword with a JSON array of its values. Besides JSON's own values there are
/// `{"$seconds": N}` for a `timedelta`, `{"$tuple": [...]}` and the names in [`OBJECTS`].
pub type OptionTable = &'static [(&'static str, &'static str)];

const OBJECTS: &[(&str, &str)] = &[
    ("$callback", "lambda *_: None"),
    ("$bases", "[lance.DatasetBasePath(uri + \"-base\", \"base\")]"),
    ("$session", "lance.Session()"),
    ("$lock", "lambda _: contextlib.nullcontext()"),
    ("$progress", "lance.progress.NoopFragmentWriteProgress()"),
    ("$keep_one", "lance.KeepOne(timedelta(hours=1))"),
];
/// The mean number of keywords per call, in percent, and the share of a table that a case enables.
const MEAN_KEYWORD_PERCENT: usize = 130;
const ENABLED_PERCENT: usize = 35;
const MAX_KEYWORD_PERCENT: usize = 60;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KeywordOptions(BTreeMap<String, Value>);

impl KeywordOptions {
    /// Draws a few keywords from `tables`, among those that this case enables.
    pub fn generate(generator: &mut SwarmGenerator, tables: &[OptionTable]) -> Self {
        let mut options = Self::default();
        let declared = tables.concat();
        let percent = MEAN_KEYWORD_PERCENT * 100 / ENABLED_PERCENT / declared.len().max(1);
        for (name, values) in declared {
            if generator.is_enabled(name, ENABLED_PERCENT as u64)
                && generator.draw_percent(if generator.is_favored(name) {
                    MAX_KEYWORD_PERCENT
                } else {
                    percent.min(MAX_KEYWORD_PERCENT)
                } as u32)
            {
                let values: Vec<Value> = serde_json::from_str(values).expect("a JSON array");
                options.insert(name, generator.choose(&values));
            }
        }
        options
    }

    pub fn insert(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// Returns the keywords that none of `tables` declares.
    pub fn omit(&self, tables: &[OptionTable]) -> Self {
        let mut options = self.clone();
        tables.concat().iter().for_each(|(name, _)| options.remove(name));
        options
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name) == Some(&Value::Bool(true))
    }

    /// Returns a keyword that none of `tables` declares.
    pub fn find_undeclared(&self, tables: &[OptionTable]) -> Option<&str> {
        let is_declared = |name: &str| tables.concat().iter().any(|(it, _)| *it == name);
        self.0.keys().map(String::as_str).find(|name| !is_declared(name))
    }

    /// Renders the keywords that `table` declares, each after a comma.
    pub fn render(&self, table: OptionTable) -> String {
        self.list_rendered(table).map(|(name, value)| format!(", {name}={value}")).join("")
    }

    /// Like [`Self::render`], for a call that has no other argument.
    pub fn render_alone(&self, table: OptionTable) -> String {
        self.list_rendered(table).map(|(name, value)| format!("{name}={value}")).join(", ")
    }

    /// Renders the keywords that `table` declares as calls on a builder.
    pub fn render_builder_calls(&self, table: OptionTable) -> String {
        self.list_rendered(table).map(|(name, value)| format!(".{name}({value})")).join("")
    }

    /// Renders the keywords that `table` declares as a dictionary.
    pub fn render_dictionary(&self, table: OptionTable) -> String {
        let render_entry = |(name, value)| format!("{}: {value}", render_string(name));
        format!("{{{}}}", self.list_rendered(table).map(render_entry).join(", "))
    }

    fn list_rendered(&self, table: OptionTable) -> impl Iterator<Item = (&str, String)> {
        table.iter().filter_map(|&(name, _)| Some((name, render_option(self.get(name)?))))
    }
}

fn render_option(value: &Value) -> String {
    match value {
        Value::Null => "None".to_owned(),
        Value::Bool(flag) => render_bool(*flag).to_owned(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => match OBJECTS.iter().find(|(name, _)| name == text) {
            Some((_, source)) => (*source).to_owned(),
            None => render_string(text),
        },
        Value::Array(items) => render_list(items.iter().map(render_option)),
        Value::Object(entries) => {
            if let Some(seconds) = entries.get("$seconds") {
                return format!("timedelta(seconds={})", render_option(seconds));
            }
            if let Some(items) = entries.get("$tuple") {
                return format!("tuple({})", render_option(items));
            }
            let render_entry = |(key, value): (&String, _)| {
                format!("{}: {}", render_string(key), render_option(value))
            };
            format!("{{{}}}", entries.iter().map(render_entry).join(", "))
        }
    }
}

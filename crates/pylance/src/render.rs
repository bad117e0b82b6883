//! Renders generic calls as Python. The child process runs this text, and a reproducer prints it.

use itertools::Itertools;
use table::{
    backend::{Argument, Call, Handle, Receiver, Statement, Variable},
    python::{Arguments, render_list},
};

use crate::scan::{ClassNames, render_scan};

const STANDARD_MODULES: &[&str] =
    &["contextlib", "dataclasses", "json", "os", "shutil", "sys", "tempfile", "uuid"];
/// Each module of pylance, and the names that calls may use from it.
const LANCE_IMPORTS: &[(&str, &[&str])] = &[
    ("lance", &["LanceDataset", "LanceOperation"]),
    ("lance.dataset", &["ColumnOrdering"]),
    ("lance.fragment", &["write_fragments"]),
    ("lance.indices", &["IndexConfig"]),
    ("lance.optimize", &["Compaction", "CompactionTask"]),
    ("lance.query", &["BooleanQuery", "FullTextOperator", "MatchQuery", "Occur", "PhraseQuery"]),
];

/// The prefix of the path of a table in memory.
pub const MEMORY_PREFIX: &str = "shared-memory://tables";

const GET_COUNTS: &str = "def get_counts(result, keys):
    if isinstance(result, dict):
        return [(key, result[key]) for key in keys if key in result]
    return [(key, getattr(result, key)) for key in keys if hasattr(result, key)]";

/// Renders statements, and records what they need.
#[derive(Default)]
pub struct Renderer {
    /// The source of each function that the statements call, in order of first use.
    pub definitions: Vec<&'static str>,
    /// One more than the highest table number in the statements.
    pub table_count: usize,
}

impl Renderer {
    /// Renders `statement` without using the result of a `Return`.
    pub fn render_statement(&mut self, statement: &Statement, handle: Handle) -> String {
        let call = self.render_call(statement.get_call(), handle);
        match statement {
            Statement::Run(_) | Statement::Return(..) => call,
            Statement::Assign(variable, _) => format!("{} = {call}", render_variable(*variable)),
        }
    }

    /// Renders an expression for the `(key, count)` pairs of the expression `result`.
    pub fn render_counts(&mut self, result: &str, keys: &[&str]) -> String {
        self.add_definition(GET_COUNTS);
        format!("get_counts({result}, {keys:?})")
    }

    fn add_definition(&mut self, definition: &'static str) {
        if !self.definitions.contains(&definition) {
            self.definitions.push(definition);
        }
    }

    fn render_call(&mut self, call: &Call, handle: Handle) -> String {
        let mut receiver = match &call.receiver {
            Receiver::Global => None,
            Receiver::Definition(definition) => {
                self.add_definition(definition);
                None
            }
            Receiver::Object(object) => Some(self.render_argument(object, handle)),
        };
        let (mut method, mut suffix) = (call.method, "");
        let mut positional = Vec::new();
        for argument in &call.positional {
            if let (Argument::Scan(scan), Some(dataset)) = (argument, &mut receiver) {
                let (versioned_dataset, arguments) =
                    render_scan(dataset, scan, ClassNames::Imported);
                *dataset = versioned_dataset;
                positional.push(arguments.to_string());
                // `to_table` has no `fragments` parameter.
                if method == "to_table" && scan.fragment.is_some() {
                    (method, suffix) = ("scanner", ".to_table()");
                }
            } else {
                positional.push(self.render_argument(argument, handle));
            }
        }
        let mut arguments = Arguments::of(positional);
        for (name, argument) in &call.keywords {
            arguments = arguments.with(name, self.render_argument(argument, handle));
        }
        match receiver {
            Some(receiver) => format!("{receiver}.{method}({arguments}){suffix}"),
            None => format!("{method}({arguments})"),
        }
    }

    fn render_argument(&mut self, argument: &Argument, handle: Handle) -> String {
        match argument {
            Argument::Value(value) => value.render_python(),
            Argument::Variable(variable) => render_variable(*variable),
            Argument::List(items) => {
                render_list(items.iter().map(|item| self.render_argument(item, handle)))
            }
            Argument::Tuple(items) => {
                render_tuple(items.iter().map(|item| self.render_argument(item, handle)).collect())
            }
            &Argument::Uri(table) => {
                self.table_count = self.table_count.max(table + 1);
                render_uri(table)
            }
            Argument::Batch(batch) => batch.render_python(),
            Argument::Field(field) => field.render_python(),
            Argument::Type(column_type) => column_type.render_python_type(),
            Argument::Scan(scan) => {
                render_scan(&render_handle(handle), scan, ClassNames::Imported).1.to_string()
            }
            Argument::Call(call) => self.render_call(call, handle),
        }
    }
}

pub fn render_tuple(items: Vec<String>) -> String {
    match &items[..] {
        [item] => format!("({item},)"),
        _ => format!("({})", items.join(", ")),
    }
}

pub fn render_handle(handle: Handle) -> String {
    match handle {
        Handle::Actor(0) => "ds".to_owned(),
        Handle::Actor(number) => format!("ds{number}"),
        Handle::Reader => "reader".to_owned(),
    }
}

fn render_variable(variable: Variable) -> String {
    match variable {
        Variable::Handle(handle) => render_handle(handle),
        Variable::State(handle, name) => format!("{}_{name}", render_handle(handle)),
    }
}

/// The variable `uri` holds the location of table 0.
pub fn render_uri(table: usize) -> String {
    if table == 0 { "uri".to_owned() } else { format!("uri + \"-clone{table}\"") }
}

/// Renders the import statements for the names that satisfy `is_used`.
pub fn render_imports(is_used: impl Fn(&str) -> bool) -> String {
    let modules = STANDARD_MODULES.iter().filter(|name| is_used(name)).join(", ");
    let mut source = format!("import {modules}\nimport lance, pyarrow as pa\n");
    for (module, names) in LANCE_IMPORTS {
        let names = names.iter().filter(|name| is_used(name)).join(", ");
        if !names.is_empty() {
            source += &format!("from {module} import {names}\n");
        }
    }
    source
}

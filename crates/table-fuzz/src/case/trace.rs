//! Describes a case for a report, one line per step.

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value as Json;
use table::index::{ColumnPath, Condition, PredicateOp};

use super::Dataset;
use crate::{
    arguments::{Filter, PRIMARY_ACTOR, Selector},
    events,
    operations::Step,
};

/// A filter as JSON, and the SQL that replaces it in a description.
struct RenderedFilter {
    json: Json,
    sql: String,
}

pub fn describe_steps(case: &Dataset) -> Vec<String> {
    let columns = case.columns.iter().map(|field| format!(", {}", field.name)).join("");
    let options =
        events::list_table_events(case.table).iter().map(|event| format!("; {event}")).join("");
    let mut lines = vec![format!(
        "create {}; columns id{columns}{options}",
        describe_json(&to_json(&case.rows), None)
    )];
    for Step { actor, operation } in &case.steps {
        let filter = operation
            .get_arguments()
            .filter
            .map(|filter| RenderedFilter { json: to_json(filter), sql: render_sql(filter, case) });
        let prefix =
            if *actor == PRIMARY_ACTOR { String::new() } else { format!("handle {actor}: ") };
        let (name, json) = (operation.get_name(), to_json(operation));
        let arguments = describe_json(&json[name], filter.as_ref());
        // The main argument of `query` has the name of the operation.
        let arguments = arguments.strip_prefix(&format!("{name} ")).unwrap_or(&arguments);
        lines.push(format!("{prefix}{name} {arguments}").trim_end().to_owned());
    }
    lines
}

fn to_json(value: &impl Serialize) -> Json {
    serde_json::to_value(value).expect("a case serializes")
}

fn render_sql(filter: &Filter, case: &Dataset) -> String {
    let Ok(predicate) = filter.try_map::<_, std::convert::Infallible>(&|leaf| {
        Ok(match leaf {
            Selector::Column { name, op } => {
                let field = case.list_fields().into_iter().find(|field| field.name == *name);
                let path =
                    field.map_or(ColumnPath::Whole, |field| field.data_type.get_column_path());
                Condition { column: name.clone(), path, op: op.clone() }
            }
            Selector::SystemColumn { column, ids } => Condition::on_column(
                column.get_name().to_owned(),
                PredicateOp::In(vec![format!("values of ids {ids:?}").into()]),
            ),
        })
    });
    predicate.render_sql()
}

/// Describes arguments such as `kind btree, small_pages`.
fn describe_json(json: &Json, filter: Option<&RenderedFilter>) -> String {
    if let Some(filter) = filter.filter(|filter| filter.json == *json) {
        return filter.sql.clone();
    }
    match json {
        Json::Null => "null".to_owned(),
        Json::String(text) => text.clone(),
        Json::Array(items) => {
            format!("[{}]", items.iter().map(|item| describe_json(item, filter)).join(", "))
        }
        Json::Object(range) if range.contains_key("start") => {
            format!("{}..{}", range["start"], range["end"])
        }
        Json::Object(fields) => {
            let describe_field = |(name, value): (&String, &Json)| match value {
                Json::Bool(true) => name.clone(),
                Json::Object(inner) if !inner.contains_key("start") => {
                    format!("{name} ({})", describe_json(value, filter))
                }
                _ => format!("{name} {}", describe_json(value, filter)),
            };
            fields.iter().map(describe_field).join(", ")
        }
        _ => json.to_string(),
    }
}

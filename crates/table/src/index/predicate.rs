//! Filters: trees of conditions, as SQL and as a function of a row under three-valued logic.

use std::cmp::Ordering;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{INNER_FIELD, Value};
use crate::cells::{quote_identifier, quote_string};

/// A filter whose leaves are `Leaf`s.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Predicate<Leaf = Condition> {
    Condition(Leaf),
    Not(Box<Self>),
    And(Box<Self>, Box<Self>),
    Or(Box<Self>, Box<Self>),
    /// The rows for which the inner filter is neither true nor false.
    IsUnknown(Box<Self>),
}

/// A condition on one column.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    pub column: String,
    pub path: ColumnPath,
    pub op: PredicateOp,
}

/// The part of a column's value that a condition reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ColumnPath {
    Whole,
    StructField,
    JsonKey,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum PredicateOp {
    Compare(Comparison, Value),
    /// Both ends are included.
    Between(Value, Value),
    In(Vec<Value>),
    IsNull,
    Remainder {
        divisor: i64,
        remainder: i64,
    },
    Contains(String),
    StartsWith(String),
    HasAny(Vec<Value>),
    HasAll(Vec<Value>),
    /// A point whose `x` is within half a unit of this range, whatever its `y`.
    InXRange {
        from: i64,
        to: i64,
    },
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
pub enum Comparison {
    #[strum(to_string = "=")]
    Eq,
    #[strum(to_string = "!=")]
    NotEq,
    #[strum(to_string = "<")]
    Lt,
    #[strum(to_string = ">=")]
    GtEq,
    #[strum(to_string = "<=")]
    LtEq,
    #[strum(to_string = ">")]
    Gt,
}

impl Comparison {
    fn accepts(self, ordering: Ordering) -> bool {
        match self {
            Self::Eq => ordering.is_eq(),
            Self::NotEq => ordering.is_ne(),
            Self::Lt => ordering.is_lt(),
            Self::GtEq => ordering.is_ge(),
            Self::LtEq => ordering.is_le(),
            Self::Gt => ordering.is_gt(),
        }
    }
}

impl<Leaf> Predicate<Leaf> {
    pub fn list_children(&self) -> Vec<&Self> {
        match self {
            Self::Condition(_) => Vec::new(),
            Self::Not(inner) | Self::IsUnknown(inner) => vec![inner],
            Self::And(left, right) | Self::Or(left, right) => vec![left, right],
        }
    }

    /// Lists this node and its descendants.
    pub fn list_nodes(&self) -> Vec<&Self> {
        [self]
            .into_iter()
            .chain(self.list_children().into_iter().flat_map(Self::list_nodes))
            .collect()
    }

    pub fn list_leaves(&self) -> impl Iterator<Item = &Leaf> {
        self.list_nodes().into_iter().filter_map(|node| match node {
            Self::Condition(leaf) => Some(leaf),
            _ => None,
        })
    }

    /// Returns the same tree with each leaf converted, or the first error of `convert`.
    pub fn try_map<Other, E>(
        &self,
        convert: &impl Fn(&Leaf) -> Result<Other, E>,
    ) -> Result<Predicate<Other>, E> {
        let map_child = |child: &Self| child.try_map(convert).map(Box::new);
        Ok(match self {
            Self::Condition(leaf) => Predicate::Condition(convert(leaf)?),
            Self::Not(inner) => Predicate::Not(map_child(inner)?),
            Self::IsUnknown(inner) => Predicate::IsUnknown(map_child(inner)?),
            Self::And(left, right) => Predicate::And(map_child(left)?, map_child(right)?),
            Self::Or(left, right) => Predicate::Or(map_child(left)?, map_child(right)?),
        })
    }

    /// Lists the trees that lack one node or one subtree.
    pub fn shrink(&self) -> Vec<Self>
    where
        Leaf: Clone,
    {
        let mut trees = self.list_children().into_iter().cloned().collect_vec();
        let shrink_child = |inner: &Self| inner.shrink().into_iter().map(Box::new);
        match self {
            Self::Condition(_) => {}
            Self::Not(inner) => trees.extend(shrink_child(inner).map(Self::Not)),
            Self::IsUnknown(inner) => trees.extend(shrink_child(inner).map(Self::IsUnknown)),
            Self::And(left, right) | Self::Or(left, right) => {
                let join = if matches!(self, Self::And(..)) { Self::And } else { Self::Or };
                trees.extend(shrink_child(left).map(|left| join(left, right.clone())));
                trees.extend(shrink_child(right).map(|right| join(left.clone(), right)));
            }
        }
        trees
    }
}

impl Predicate {
    pub fn render_sql(&self) -> String {
        let parenthesize = |inner: &Self| match inner {
            Self::Condition(condition) => condition.render_sql(),
            _ => format!("({})", inner.render_sql()),
        };
        match self {
            Self::Condition(condition) => condition.render_sql(),
            Self::Not(inner) => format!("NOT ({})", inner.render_sql()),
            Self::IsUnknown(inner) => format!("({}) IS NULL", inner.render_sql()),
            Self::And(left, right) => format!("{} AND {}", parenthesize(left), parenthesize(right)),
            Self::Or(left, right) => format!("{} OR {}", parenthesize(left), parenthesize(right)),
        }
    }

    /// Whether it selects the row in which `cell` gives the value of each column.
    pub fn selects(&self, get_cell: &impl Fn(&str) -> Value) -> bool {
        self.evaluate(get_cell) == Some(true)
    }

    /// Evaluates the filter. `None` is SQL's unknown.
    fn evaluate(&self, get_cell: &impl Fn(&str) -> Value) -> Option<bool> {
        let combine = |decisive: bool, sides: [Option<bool>; 2]| match sides {
            _ if sides.contains(&Some(decisive)) => Some(decisive),
            [Some(_), Some(_)] => Some(!decisive),
            _ => None,
        };
        match self {
            Self::Condition(Condition { column, path, op }) => {
                op.evaluate(&path.extract(get_cell(column)))
            }
            Self::Not(inner) => inner.evaluate(get_cell).map(|truth| !truth),
            Self::IsUnknown(inner) => Some(inner.evaluate(get_cell).is_none()),
            Self::And(left, right) => {
                combine(false, [left.evaluate(get_cell), right.evaluate(get_cell)])
            }
            Self::Or(left, right) => {
                combine(true, [left.evaluate(get_cell), right.evaluate(get_cell)])
            }
        }
    }
}

impl ColumnPath {
    /// Returns the dotted path on which an index of `column` is built.
    pub fn get_field_path(self, column: &str) -> String {
        if self == Self::StructField {
            format!("{column}.{INNER_FIELD}")
        } else {
            column.to_owned()
        }
    }

    pub fn extract(self, value: Value) -> Value {
        let inner = |outer: &Value| outer.get_field(INNER_FIELD).cloned().unwrap_or(Value::Null);
        match self {
            Self::Whole => value,
            Self::StructField => inner(&value),
            Self::JsonKey => {
                let parsed = value.as_text().and_then(|json| serde_json::from_str(json).ok());
                inner(&parsed.unwrap_or(Value::Null))
            }
        }
    }
}

impl Condition {
    pub fn on_column(column: String, op: PredicateOp) -> Self {
        Self { column, path: ColumnPath::Whole, op }
    }

    fn render_sql(&self) -> String {
        /// It exceeds the `y` of every point.
        const MAX_Y: i64 = 1_000_000;
        let column = render_identifier(&self.column);
        let operand = match self.path {
            ColumnPath::Whole => column,
            ColumnPath::StructField => format!("{column}.{INNER_FIELD}"),
            ColumnPath::JsonKey => format!("json_get_int({column}, '{INNER_FIELD}')"),
        };
        let list = |values: &[Value]| values.iter().map(render_sql_literal).join(", ");
        match &self.op {
            PredicateOp::Compare(comparison, value) => {
                format!("{operand} {comparison} {}", render_sql_literal(value))
            }
            PredicateOp::Between(low, high) => {
                format!(
                    "{operand} BETWEEN {} AND {}",
                    render_sql_literal(low),
                    render_sql_literal(high)
                )
            }
            PredicateOp::In(values) => format!("{operand} IN ({})", list(values)),
            PredicateOp::IsNull => format!("{operand} IS NULL"),
            PredicateOp::Remainder { divisor, remainder } => {
                format!("{operand} % {divisor} = {remainder}")
            }
            PredicateOp::Contains(text) => format!("contains({operand}, {})", quote_string(text)),
            PredicateOp::StartsWith(text) => {
                format!("starts_with({operand}, {})", quote_string(text))
            }
            PredicateOp::HasAny(labels) => format!("array_has_any({operand}, [{}])", list(labels)),
            PredicateOp::HasAll(labels) => format!("array_has_all({operand}, [{}])", list(labels)),
            PredicateOp::InXRange { from, to } => {
                let (left, right, top) = (*from as f64 - 0.5, *to as f64 + 0.5, MAX_Y);
                let ring = format!("{left} -1, {right} -1, {right} {top}, {left} {top}, {left} -1");
                format!("st_intersects({operand}, st_geomfromtext('POLYGON(({ring}))'))")
            }
        }
    }
}

impl PredicateOp {
    fn evaluate(&self, value: &Value) -> Option<bool> {
        if *value == Value::Null {
            return (*self == Self::IsNull).then_some(true);
        }
        Some(match self {
            Self::IsNull => false,
            Self::Compare(comparison, other) => comparison.accepts(value.compare_sql(other)?),
            Self::Between(low, high) => {
                value.compare_sql(low)?.is_ge() && value.compare_sql(high)?.is_le()
            }
            Self::In(values)
                if values.iter().any(|other| value.compare_sql(other) == Some(Ordering::Equal)) =>
            {
                true
            }
            Self::In(values) if values.contains(&Value::Null) => return None,
            Self::In(_) => false,
            Self::Remainder { divisor, remainder } => {
                value.as_int()?.checked_rem(*divisor)? == *remainder
            }
            Self::Contains(text) => value.as_text()?.contains(text),
            Self::StartsWith(text) => value.as_text()?.starts_with(text),
            Self::HasAny(labels) => {
                value.as_list()?.iter().any(|elements| labels.contains(elements))
            }
            Self::HasAll(labels) => {
                let elements = value.as_list()?;
                labels.iter().all(|label| elements.contains(label))
            }
            Self::InXRange { from, to } => {
                (*from as f64..=*to as f64).contains(&value.get_field("x")?.as_float()?)
            }
        })
    }
}

/// Quotes `name` only if it needs that, so that reproducers stay readable.
fn render_identifier(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    if is_plain { name.to_owned() } else { quote_identifier(name) }
}

/// Renders a SQL literal. Text stays text, whatever it holds.
pub fn render_sql_literal(value: &Value) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::Text(text) => quote_string(text),
        Value::List(items) => format!("[{}]", items.iter().map(render_sql_literal).join(", ")),
        _ => value.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_condition(column: &str, op: PredicateOp) -> Box<Predicate> {
        Box::new(Predicate::Condition(Condition {
            column: column.into(),
            path: ColumnPath::Whole,
            op,
        }))
    }

    #[test]
    fn filter_negation_and_unknown_partition_the_rows() {
        let values = [Value::Null, Value::Int(0), Value::Int(1)];
        let one = || create_condition("a", PredicateOp::Compare(Comparison::Eq, Value::Int(1)));
        let listed = || create_condition("b", PredicateOp::In(vec![Value::Int(0), Value::Null]));
        let mut unknown_rows = 0;
        for filter in [Predicate::And(one(), listed()), Predicate::Or(one(), listed())] {
            for (a, b) in values.iter().cartesian_product(&values) {
                let get_cell = |column: &str| if column == "a" { a.clone() } else { b.clone() };
                let inner = || Box::new(filter.clone());
                let parts =
                    [filter.clone(), Predicate::Not(inner()), Predicate::IsUnknown(inner())];
                assert_eq!(parts.iter().filter(|path| path.selects(&get_cell)).count(), 1);
                unknown_rows += usize::from(parts[2].selects(&get_cell));
            }
        }
        assert_eq!(unknown_rows, 5 + 4);
    }

    #[test]
    fn names_and_strings_are_quoted() {
        let filter = create_condition("a` OR `b", PredicateOp::Contains("') OR ('".into()));
        assert_eq!(filter.render_sql(), "contains(`a`` OR ``b`, ''') OR (''')");
    }
}

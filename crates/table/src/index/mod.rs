//! Index kinds, the queries that they serve, and how answers are compared. It imports no Lance.

mod expected;
mod kind;
mod predicate;
mod search;
mod value;

pub use expected::Expected;
pub use kind::{Accuracy, IndexFamily, IndexKind};
pub use predicate::{
    ColumnPath, Comparison, Condition, Predicate, PredicateOp, render_sql_literal,
};
pub use search::{Search, TextQuery};
pub use value::{Float, INNER_FIELD, Row, Value, format_rows};

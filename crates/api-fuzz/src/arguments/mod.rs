//! The argument types that operations and queries share.

mod expression;
mod filter;
mod options;
mod source;

pub use expression::{ExpressionForm, SqlExpression};
pub use filter::{SqlFilter, render_optional_filter};
pub use options::{KeywordOptions, OptionTable};
pub use source::SourceRows;

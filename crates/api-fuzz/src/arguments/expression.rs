//! SQL expressions that compute a value from a row.

use arrow_schema::FieldRef;
use serde::{Deserialize, Serialize};

use crate::{
    data::{
        Column, Family, FieldPath, NullPolicy, create_value, find_field,
        sql::{render_literal, render_path},
    },
    generate::SwarmGenerator,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SqlExpression {
    pub form: ExpressionForm,
    /// The operand, whose type is also that of the literal.
    pub column: FieldPath,
    pub class: u16,
}

choice_enum! {
    pub enum ExpressionForm {
        Literal,
        Copy,
        NullLiteral,
        Coalesce,
        /// Arithmetic, negation or concatenation, as the type allows.
        Derived,
    }
}

impl SqlExpression {
    pub fn generate(generator: &mut SwarmGenerator, column: &Column) -> Self {
        Self {
            form: generator.choose_variant(),
            column: column.path.clone(),
            class: generator.draw_class(),
        }
    }

    pub fn render_sql(&self, fields: &[FieldRef], nulls: NullPolicy) -> Option<String> {
        let (field, name) = (find_field(fields, &self.column)?, render_path(&self.column));
        let literal = render_literal(&create_value(&field, self.class, nulls), &field);
        Some(match (self.form, Family::of(&field)) {
            (ExpressionForm::Literal, _) => literal?,
            (ExpressionForm::NullLiteral, _) if nulls != NullPolicy::None => "NULL".to_owned(),
            (ExpressionForm::Coalesce, _) => format!("coalesce({name}, {})", literal?),
            (ExpressionForm::Derived, Family::Integer | Family::Float) => format!("{name} / 2"),
            (ExpressionForm::Derived, Family::Boolean) => format!("NOT {name}"),
            (ExpressionForm::Derived, Family::Text) => format!("{name} || ' fox'"),
            _ => name,
        })
    }
}

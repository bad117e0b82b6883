//! Filters as a case stores them, before the model resolves names and row numbers.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use table::{
    backend::{CREATED_AT, ROW_ADDRESS, ROW_ID, ROW_OFFSET, UPDATED_AT},
    index::{Predicate, PredicateOp},
};

use super::{KEY, Key};

pub type Filter = Predicate<Selector>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Selector {
    Column {
        name: String,
        op: PredicateOp,
    },
    /// `column IN (…)`, with the values that the rows with these keys have or last had.
    SystemColumn {
        column: SystemColumn,
        ids: Range<Key>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum SystemColumn {
    Address,
    RowId,
    Offset,
    CreatedAt,
    UpdatedAt,
}

impl SystemColumn {
    /// Returns Lance's name for the column.
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Address => ROW_ADDRESS,
            Self::RowId => ROW_ID,
            Self::Offset => ROW_OFFSET,
            Self::CreatedAt => CREATED_AT,
            Self::UpdatedAt => UPDATED_AT,
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        <Self as strum::VariantArray>::VARIANTS
            .iter()
            .copied()
            .find(|column| column.get_name() == name)
    }

    /// Whether only a table with stable row ids has it.
    pub fn is_row_version(self) -> bool {
        matches!(self, Self::CreatedAt | Self::UpdatedAt)
    }
}

/// Constructors and accessors of a [`Filter`].
pub trait FilterExt {
    fn on_column(name: &str, op: PredicateOp) -> Filter {
        Filter::Condition(Selector::Column { name: name.to_owned(), op })
    }

    fn from_keys(keys: Range<Key>) -> Filter {
        Self::on_column(KEY, PredicateOp::Between(keys.start.into(), (keys.end - 1).into()))
    }

    fn list_columns(&self) -> Vec<&str>;

    fn list_system_columns(&self) -> Vec<SystemColumn>;

    /// Returns the selected keys, if [`FilterExt::from_keys`] could have built the filter.
    fn as_key_range(&self) -> Option<Range<Key>>;
}

impl FilterExt for Filter {
    fn list_columns(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for leaf in self.list_leaves() {
            if let Selector::Column { name, .. } = leaf {
                names.push(name.as_str());
            }
        }
        names
    }

    fn list_system_columns(&self) -> Vec<SystemColumn> {
        let mut columns = Vec::new();
        for leaf in self.list_leaves() {
            if let Selector::SystemColumn { column, .. } = leaf {
                columns.push(*column);
            }
        }
        columns
    }

    fn as_key_range(&self) -> Option<Range<Key>> {
        match self {
            Self::Condition(Selector::Column { name, op: PredicateOp::Between(low, high) })
                if name == KEY =>
            {
                Some(low.as_int()?..high.as_int()?.checked_add(1)?)
            }
            _ => None,
        }
    }
}

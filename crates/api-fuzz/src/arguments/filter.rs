//! SQL predicates on any column. Nothing here evaluates them: the reference table does.

use arrow_schema::{Field, FieldRef};
use serde::{Deserialize, Serialize};
use table::{index::Value, python::render_string};

use crate::{
    data::{
        Family, FieldPath, NullPolicy, WORDS, create_value, find_field, list_children,
        sql::{render_literal, render_path, render_text},
    },
    generate::SwarmGenerator,
};

const MAX_DEPTH: usize = 2;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SqlFilter {
    pub test: FilterTest,
    pub column: FieldPath,
    /// The classes of the literals.
    pub classes: Vec<u16>,
    /// The operands of `and` and `or`.
    pub children: Vec<SqlFilter>,
    pub negated: bool,
    /// In the condition of a merge-insert, whether `column` is the source's.
    pub on_source: bool,
}

choice_enum! {
    pub enum FilterTest {
        IsNull,
        Eq,
        NotEq,
        Lt,
        GtEq,
        Between,
        In,
        IsDistinct,
        /// The column itself, of Boolean type.
        IsTrue,
        /// The column's value differs between the source and the target of a merge-insert.
        Changed,
        Contains,
        ContainsTokens,
        LikePrefix,
        LikeInfix,
        Regexp,
        HasAny,
        HasAll,
        Has,
        Length,
        JsonExtract,
        JsonInteger,
        JsonExists,
        /// Holds for every row, and reads `_rowaddr`.
        RowAddress,
        And,
        Or,
    }
}

impl FilterTest {
    fn list_for(family: Family) -> Vec<Self> {
        use FilterTest::*;
        let mut tests = vec![IsNull];
        if family.is_ordered() {
            tests.extend([Eq, NotEq, Lt, GtEq, Between, In, IsDistinct]);
        }
        tests.extend(match family {
            Family::Boolean => &[IsTrue][..],
            Family::Text => &[Contains, ContainsTokens, LikePrefix, LikeInfix, Regexp],
            Family::List => &[HasAny, HasAll, Has, Length],
            Family::Json => &[JsonExtract, JsonInteger, JsonExists],
            _ => &[],
        });
        tests
    }
}

impl SqlFilter {
    pub fn generate(generator: &mut SwarmGenerator) -> Option<Self> {
        Self::generate_tree(generator, 0, false)
    }

    /// Generates the condition of a merge-insert, which reads the source and the target.
    pub fn generate_merge_condition(generator: &mut SwarmGenerator) -> Option<Self> {
        Self::generate_tree(generator, 0, true)
    }

    fn generate_tree(generator: &mut SwarmGenerator, depth: usize, is_merge: bool) -> Option<Self> {
        let mut filter = Self { negated: generator.draw_percent(25), ..Self::default() };
        if depth < MAX_DEPTH && generator.draw_percent(25) {
            filter.test = generator.choose(&[FilterTest::And, FilterTest::Or]);
            filter.children =
                generator.draw_list(2..=2, |it| Self::generate_tree(it, depth + 1, is_merge));
            return Some(filter);
        }
        let column = generator.choose_sql_column()?;
        filter.test = match () {
            () if is_merge && generator.draw_percent(30) => FilterTest::Changed,
            () if !is_merge && generator.draw_percent(2) => FilterTest::RowAddress,
            () => generator.choose_named(&FilterTest::list_for(column.family)),
        };
        filter.column = column.path;
        filter.classes = generator.draw_list(1..=3, |generator| Some(generator.draw_class()));
        filter.on_source = is_merge && generator.draw_percent(50);
        Some(filter)
    }

    /// Renders a Python string, or returns `None` if a column is missing or has no such literal.
    pub fn render(&self, fields: &[FieldRef]) -> Option<String> {
        Some(render_string(&self.render_sql(fields, &render_path, false)?))
    }

    pub fn render_merge_condition(&self, fields: &[FieldRef]) -> Option<String> {
        Some(render_string(&self.render_sql(fields, &render_path, true)?))
    }

    pub fn render_sql(
        &self,
        fields: &[FieldRef],
        render_name: &dyn Fn(&[String]) -> String,
        is_merge: bool,
    ) -> Option<String> {
        let sql = if matches!(self.test, FilterTest::And | FilterTest::Or) {
            let operands =
                self.children.iter().map(|it| it.render_sql(fields, render_name, is_merge));
            let operands = operands.collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())?;
            let operator = if self.test == FilterTest::And { ") AND (" } else { ") OR (" };
            format!("({})", operands.join(operator))
        } else {
            let (field, name) = (find_field(fields, &self.column)?, render_name(&self.column));
            match (is_merge, self.on_source) {
                (true, _) if self.test == FilterTest::Changed => {
                    format!("target.{name} IS DISTINCT FROM source.{name}")
                }
                (true, true) => self.render_test(&format!("source.{name}"), &field)?,
                (true, false) => self.render_test(&format!("target.{name}"), &field)?,
                (false, _) => self.render_test(&name, &field)?,
            }
        };
        Some(if self.negated { format!("NOT ({sql})") } else { sql })
    }

    fn render_test(&self, name: &str, field: &Field) -> Option<String> {
        use FilterTest::*;
        let class = self.classes.first().copied().unwrap_or(0);
        let word = WORDS[usize::from(class) % WORDS.len()];
        let render_literals = |field: &Field| {
            let values = self.classes.iter().map(|&it| create_value(field, it, NullPolicy::All));
            let literals = values.map(|value: Value| render_literal(&value, field));
            literals.collect::<Option<Vec<_>>>().filter(|literals| !literals.is_empty())
        };
        let render_items = || render_literals(list_children(field).first()?);
        let compare = |operator| Some(format!("{name} {operator} {}", render_literals(field)?[0]));
        Some(match self.test {
            RowAddress => "_rowaddr % 1 = 0".to_owned(),
            // An earlier step has changed the column's type.
            test if !FilterTest::list_for(Family::of(field)).contains(&test) => return None,
            IsNull => format!("{name} IS NULL"),
            Eq => compare("=")?,
            NotEq => compare("<>")?,
            Lt => compare("<")?,
            GtEq => compare(">=")?,
            IsDistinct => compare("IS DISTINCT FROM")?,
            Between => format!("{} AND {}", compare("BETWEEN")?, render_literals(field)?.last()?),
            In => format!("{name} IN ({})", render_literals(field)?.join(", ")),
            IsTrue => name.to_owned(),
            Contains => format!("contains({name}, {})", render_text(word)),
            ContainsTokens => format!("contains_tokens({name}, {})", render_text(word)),
            LikePrefix => format!("{name} LIKE {}", render_text(&format!("{word}%"))),
            LikeInfix => format!("{name} LIKE {}", render_text(&format!("%{word}%"))),
            Regexp => format!("regexp_like({name}, {})", render_text(&format!("{word}.*"))),
            HasAny => format!("array_has_any({name}, [{}])", render_items()?.join(", ")),
            HasAll => format!("array_has_all({name}, [{}])", render_items()?.join(", ")),
            Has => format!("array_has({name}, {})", render_items()?[0]),
            Length => format!("array_length({name}) > {}", class % 3),
            JsonExtract => format!("json_extract({name}, 'k') = '{}'", class % 4),
            JsonInteger => format!("json_get_int({name}, 'k') >= {}", class % 4),
            JsonExists => format!("json_exists({name}, '$.t')"),
            Changed | And | Or => return None,
        })
    }
}

/// Renders `, KEYWORD=FILTER`, or nothing without a filter. Returns `None` as [`SqlFilter::render`] does.
pub fn render_optional_filter(
    keyword: &str,
    filter: Option<&SqlFilter>,
    fields: &[FieldRef],
) -> Option<String> {
    match filter {
        Some(filter) => Some(format!(", {keyword}={}", filter.render(fields)?)),
        None => Some(String::new()),
    }
}

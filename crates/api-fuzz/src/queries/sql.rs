//! Runs SQL through DataFusion, which pushes filters, limits and aggregates down to Lance.

use itertools::Itertools;

use crate::{data::sql::quote_name, model::prelude::*};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SqlRead {
    pub shape: SqlShape,
    pub column: FieldPath,
    pub filter: Option<SqlFilter>,
}

choice_enum! {
    pub enum SqlShape {
        Select,
        CountAll,
        CountColumn,
        MinMax,
        GroupBy,
        TopRows,
        Parameter,
    }
}

fn render_name(path: &[String]) -> String {
    path.iter().map(|name| quote_name(name, '"')).join(".")
}

impl CallDefinition for SqlRead {
    const WEIGHT: u32 = 4;

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        Some(Self {
            shape: generator.choose_variant(),
            column: generator.choose_sql_column()?.path,
            filter: generator.draw_optional(60, SqlFilter::generate),
        })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (fields, name) = (context.get_fields(), render_name(&self.column));
        let family = Family::of(&*find_field(fields, &self.column)?);
        let mut source = "FROM dataset".to_owned();
        if let Some(filter) = &self.filter {
            source += &format!(" WHERE {}", filter.render_sql(fields, &render_name, false)?);
        }
        let (mut parameters, mut builder_calls) = ("", "");
        let query = match self.shape {
            SqlShape::CountAll => format!("SELECT count(*) {source}"),
            SqlShape::CountColumn => format!("SELECT count({name}) {source}"),
            SqlShape::Select | SqlShape::Parameter => {
                if context.state.has_blobs() {
                    builder_calls = ".blob_handling(\"all_binary\")";
                }
                if self.shape == SqlShape::Parameter {
                    parameters = ", parameters=[7]";
                    format!("SELECT {name}, $1 AS parameter {source}")
                } else {
                    format!("SELECT {name} {source}")
                }
            }
            // DataFusion's aggregates of NaN and of both zeros depend on the order of the batches.
            _ if !family.is_ordered() || family == Family::Float => return None,
            SqlShape::MinMax => format!("SELECT min({name}), max({name}) {source}"),
            SqlShape::GroupBy => format!("SELECT {name}, count(*) {source} GROUP BY {name}"),
            SqlShape::TopRows => format!("SELECT {name} {source} ORDER BY {name} LIMIT 3 OFFSET 1"),
        };
        let expression = format!(
            "{}.sql({}{parameters}){builder_calls}.build().to_stream_reader().read_all()",
            context.handle,
            render_string(&query)
        );
        ReadPlan::new(expression, RowRelation::SameRows).into_step()
    }
}

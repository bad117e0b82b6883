//! Renames a field at any depth, casts it or changes its nullability.

use table::python::render_bool;

use crate::{
    data::{FieldSpec, TypeName, python::render_type},
    model::prelude::*,
};

/// The groups of types among which Lance documents casts.
const CAST_GROUPS: &[&[TypeName]] = {
    use TypeName::*;
    &[
        &[Int8, Int16, Int32, Int64, Uint8, Uint16, Uint32, Uint64],
        &[Float16, Float32, Float64],
        &[Decimal128, Decimal256],
        &[Date32, Date64, Timestamp, TimestampZoned, Time64],
        &[String, LargeString, Dictionary],
        &[Binary, LargeBinary, FixedSizeBinary],
        &[Vector, VectorFloat16, VectorFloat64],
        &[List, LargeList, FixedSizeList],
    ]
};
/// Lance documents that a cast needs the column's index dropped first. It checks NOT NULL against
/// stored values, which include those of deleted rows.
const ALLOWED_ERRORS: &[&str] = &["index(es) attached", "deleted rows still store"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AlterColumnCall {
    pub column: FieldPath,
    pub new_name: Option<String>,
    pub nullable: Option<bool>,
    /// The field whose type the column is cast to.
    pub cast: Option<FieldSpec>,
}

#[derive(Clone, Copy, PartialEq)]
enum ColumnChange {
    Rename,
    Nullability,
    Cast,
}

impl CallDefinition for AlterColumnCall {
    const WEIGHT: u32 = 8;

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        let change = generator.choose(&[
            ColumnChange::Rename,
            ColumnChange::Nullability,
            ColumnChange::Cast,
            ColumnChange::Cast,
        ]);
        // Lance casts no struct or map, so few casts ask for that.
        let allows_any_type = change != ColumnChange::Cast || generator.draw_percent(10);
        let column = generator.choose_column(|column| {
            column.field.name() != "entries"
                && (allows_any_type
                    || column.family.is_ordered()
                    || column.family == Family::Vector)
        })?;
        let mut call = Self { column: column.path.clone(), ..Self::default() };
        let (name, parent) = column.path.split_last()?;
        let siblings = generator.find_children(parent)?;
        let index = siblings.iter().position(|field| field.name == *name).unwrap_or(0);
        let mut field = siblings.get(index)?.clone();
        match change {
            ColumnChange::Rename => {
                field.name = generator.generate_name();
                call.new_name = Some(field.name.clone());
            }
            ColumnChange::Nullability => call.nullable = Some(field.required),
            ColumnChange::Cast => {
                match CAST_GROUPS.iter().find(|group| group.contains(&field.type_name)) {
                    Some(group) if generator.draw_percent(90) => {
                        field.type_name = generator.choose(group);
                        call.cast = Some(field.clone());
                    }
                    // Lance is likely to reject this one, so later steps expect the old type.
                    _ => {
                        call.cast = Some(FieldSpec {
                            type_name: generator.choose_type(column.path.len()),
                            ..field.clone()
                        })
                    }
                }
            }
        }
        generator.focus.push(column.path.clone());
        generator.find_children(parent)?[index] = field;
        Some(call)
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let mut entries = vec![format!("\"path\": {}", context.render_column(&self.column)?)];
        entries.extend(
            self.new_name.as_ref().map(|name| format!("\"name\": {}", render_string(name))),
        );
        entries.extend(self.nullable.map(|it| format!("\"nullable\": {}", render_bool(it))));
        entries.extend(
            self.cast
                .as_ref()
                .map(|it| format!("\"data_type\": {}", render_type(it.to_arrow().data_type()))),
        );
        let source = format!("{}.alter_columns({{{}}})", context.handle, entries.join(", "));
        let columns = self.cast.iter().map(|_| self.column.clone()).collect();
        WritePlan::change_columns(source, columns).allow_errors(ALLOWED_ERRORS).into_step()
    }
}

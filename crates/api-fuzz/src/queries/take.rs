//! Reads rows by position, id or address.

use crate::model::prelude::*;

const TAKE_OPTIONS: OptionTable = &[("io_parallelism", "[1, 4]")];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TakeRead {
    pub method: TakeMethod,
    pub columns: Vec<FieldPath>,
    /// The positions, modulo the row count.
    pub seeds: Vec<u16>,
}

choice_enum! {
    pub enum TakeMethod {
        Take,
        Head,
        Slice,
        Sample,
        FilterByRowId,
        FilterByRowAddress,
        FragmentTake,
        FragmentSession,
        FragmentHead,
    }
}

/// Draws positions in any order, possibly with repeats.
pub fn draw_positions(generator: &mut SwarmGenerator) -> Vec<u16> {
    generator.draw_list(1..=5, |generator| Some(generator.draw_in(0..=40) as u16))
}

/// Returns `seeds` as positions in the table, or `None` if it has no row.
pub fn to_positions(seeds: &[u16], context: &PlanContext) -> Option<Vec<usize>> {
    let positions =
        seeds.iter().map(|&seed| usize::from(seed).checked_rem(context.get_row_count()));
    positions.collect::<Option<Vec<_>>>().filter(|positions| !positions.is_empty())
}

/// Renders the list of values of the system column `name` at `positions`.
pub fn render_system_values(context: &PlanContext, name: &str, positions: &[usize]) -> String {
    format!("{}.to_table([\"{name}\"])[0].take({positions:?}).to_pylist()", context.handle)
}

impl CallDefinition for TakeRead {
    const WEIGHT: u32 = 4;
    const OPTIONS: &'static [OptionTable] = &[TAKE_OPTIONS];
    const NEUTRAL_OPTIONS: &'static [OptionTable] = &[TAKE_OPTIONS];

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        let columns =
            if generator.draw_percent(60) { generator.choose_projection() } else { Vec::new() };
        Some(Self { method: generator.choose_variant(), columns, seeds: draw_positions(generator) })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        use RowRelation::*;
        let (ds, positions) = (context.handle, to_positions(&self.seeds, context)?);
        let (columns, first) =
            (context.render_projection_without_blobs(&self.columns)?, positions[0]);
        let render_filter = |name| {
            let values = render_system_values(context, name, &positions);
            format!(
                "{ds}.to_table({columns}, filter=\"{name} IN (%s)\" % \", \".join(map(str, {values})))"
            )
        };
        let concatenate = |call: String| {
            format!("pa.concat_tables(it.{call} for it in {ds}.get_fragments() if it.count_rows())")
        };
        let (expression, relation) = match self.method {
            TakeMethod::Take => (
                format!(
                    "{ds}.take({positions:?}, {columns}{})",
                    context.options.render(TAKE_OPTIONS)
                ),
                SameOrder,
            ),
            TakeMethod::Head => (format!("{ds}.head({first}, columns={columns})"), SameOrder),
            TakeMethod::Slice => {
                (format!("{ds}.slice({first}, {}, {columns})", first + positions.len()), SameOrder)
            }
            TakeMethod::Sample => (
                format!(
                    "{ds}.sample({}, {columns}, randomize_order=True)",
                    context.get_row_count()
                ),
                SameRows,
            ),
            TakeMethod::FilterByRowId => (render_filter("_rowid"), SameRows),
            TakeMethod::FilterByRowAddress => (render_filter("_rowaddr"), SameRows),
            TakeMethod::FragmentTake => {
                (concatenate(format!("take(list(range(it.count_rows())), {columns})")), SameOrder)
            }
            TakeMethod::FragmentSession => {
                let call = format!(
                    "open_session({columns}, with_row_address=True).take(list(range(it.count_rows())))"
                );
                (concatenate(call), SameOrder)
            }
            TakeMethod::FragmentHead if context.state.has_blobs() => return None,
            TakeMethod::FragmentHead => {
                (concatenate("head(it.physical_rows)".to_owned()), SameOrder)
            }
        };
        ReadPlan::new(expression, relation).into_step()
    }
}

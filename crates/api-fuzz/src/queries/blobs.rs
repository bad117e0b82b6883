//! Reads blobs by position, id or address.

use super::take::{draw_positions, render_system_values, to_positions};
use crate::model::prelude::*;

const READ_OPTIONS: OptionTable = &[("io_buffer_size", "[65536]")];
const FILE_OPTIONS: OptionTable = &[("buffer_size", "[0, 2]")];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BlobRead {
    pub method: BlobMethod,
    pub selector: BlobSelector,
    pub column: FieldPath,
    /// The positions, modulo the row count.
    pub seeds: Vec<u16>,
}

choice_enum! {
    pub enum BlobMethod {
        TakeBlobs,
        ReadBlobs,
        ReadBlobRanges,
    }
}

choice_enum! {
    pub enum BlobSelector {
        Indices,
        Ids,
        Addresses,
    }
}

impl CallDefinition for BlobRead {
    const WEIGHT: u32 = 10;
    const OPTIONS: &'static [OptionTable] = &[READ_OPTIONS, FILE_OPTIONS];
    const NEUTRAL_OPTIONS: &'static [OptionTable] = &[READ_OPTIONS, FILE_OPTIONS];

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        Some(Self {
            column: generator
                .choose_column(|it| it.family == Family::Blob && !it.is_repeated)?
                .path,
            method: generator.choose_variant(),
            selector: generator.choose_variant(),
            seeds: draw_positions(generator),
        })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (ds, positions) = (context.handle, to_positions(&self.seeds, context)?);
        let (column, options) =
            (context.render_column(&self.column)?, context.options.render(READ_OPTIONS));
        let (selector, rows) = match self.selector {
            BlobSelector::Indices => ("indices", render_list(&positions)),
            BlobSelector::Ids => ("ids", render_system_values(context, "_rowid", &positions)),
            BlobSelector::Addresses => {
                ("addresses", render_system_values(context, "_rowaddr", &positions))
            }
        };
        let values = match self.method {
            BlobMethod::TakeBlobs => format!(
                "None if it is None else it.readall() for it in {ds}.take_blobs({column}, {selector}={rows}{})",
                context.options.render(FILE_OPTIONS)
            ),
            BlobMethod::ReadBlobs => {
                format!(
                    "it[-1] for it in {ds}.read_blobs({column}, {selector}={rows}, preserve_order=True{options})"
                )
            }
            BlobMethod::ReadBlobRanges => format!(
                "it[-1] for it in {ds}.read_blob_ranges({column}, [(row, 0, 1) for row in {rows}], selector=\"{selector}\", preserve_order=True{options})"
            ),
        };
        let expression = format!("pa.table({{\"blob\": pa.array([{values}], pa.binary())}})");
        ReadPlan::new(expression, RowRelation::SameOrder).into_step()
    }
}

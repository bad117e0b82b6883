//! Creates a branch or a clone, on which the last handle continues, or deletes a branch.

use super::tag::ReferenceName;
use crate::model::{HANDLE_NAMES, prelude::*};

const STORAGE_OPTION: OptionTable = &[("storage_options", "[{}]")];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BranchCall {
    pub method: BranchMethod,
    /// The name of the branch.
    pub reference: ReferenceName,
    /// How many commits before the latest the source version is.
    pub age: usize,
}

choice_enum! {
    pub enum BranchMethod {
        CreateBranch,
        ShallowClone,
        DeepClone,
        DeleteBranch,
        AnnotateBranch,
    }
}

impl CallDefinition for BranchCall {
    const WEIGHT: u32 = 4;
    const OPTIONS: &'static [OptionTable] = &[STORAGE_OPTION];

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        let variant_count = if generator.has_fork { BranchMethod::VARIANTS.len() } else { 3 };
        let method = generator.choose(&BranchMethod::VARIANTS[..variant_count]);
        generator.has_fork = true;
        Some(Self {
            method,
            reference: ReferenceName::generate(generator),
            age: generator.choose(&[0, 0, 0, 1]),
        })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (ds, table) = (context.handle, context.get_table());
        let branch = self.reference.get_text();
        let (name, state) = (render_string(branch), table.get_earlier(self.age).clone());
        let (fork, options) =
            (HANDLE_NAMES[HANDLE_NAMES.len() - 1], context.options.render(STORAGE_OPTION));
        let create_plan = |source, effect| WritePlan::new(source, effect).allow_any_rejection();
        let listed = format!("lance.dataset({}).branches.list()", table.uri);
        match self.method {
            _ if table.is_deleted => return None,
            BranchMethod::CreateBranch => create_plan(
                format!("{fork} = {ds}.create_branch({name}, {}{options})", state.version),
                WriteEffect::Forked {
                    uri: table.uri.clone(),
                    branch: Some(branch.to_owned()),
                    shares_files: true,
                    state,
                },
            )
            .with_postcondition(format!("{name} in {listed}"), "True"),
            BranchMethod::ShallowClone | BranchMethod::DeepClone => {
                let shares_files = self.method == BranchMethod::ShallowClone;
                let method = if shares_files { "shallow_clone" } else { "deep_clone" };
                let uri = format!("uri + \"-clone{}\"", context.tables.len());
                create_plan(
                    format!("{fork} = {ds}.{method}({uri}, {}{options})", state.version),
                    WriteEffect::Forked { uri, branch: None, shares_files, state },
                )
            }
            BranchMethod::DeleteBranch => {
                let table_index = context.tables.iter().position(|other| {
                    !other.is_deleted
                        && other.uri == table.uri
                        && other.branch.as_deref() == Some(branch)
                })?;
                create_plan(
                    format!("{ds}.branches.delete({name})"),
                    WriteEffect::BranchDeleted { table_index },
                )
                .with_postcondition(format!("{name} in {listed}"), "False")
            }
            BranchMethod::AnnotateBranch => create_plan(
                format!("{ds}.branches.replace_metadata({name}, {{\"key0\": \"a\"}})"),
                WriteEffect::Unchanged,
            )
            .with_postcondition(format!("{listed}[{name}][\"metadata\"]"), "{\"key0\": \"a\"}"),
        }
        .into_step()
    }
}

//! Creates, moves, annotates or deletes a tag.

use crate::model::prelude::*;

choice_enum! {
    /// The name of a tag or a branch. Lance may reject the later ones.
    pub enum ReferenceName {
        First,
        Second,
        Nested,
        Dotted,
        NonAscii,
        Spaced,
    }
}

impl ReferenceName {
    /// Usually draws the first, so that steps meet on one name.
    pub fn generate(generator: &mut SwarmGenerator) -> Self {
        if generator.draw_percent(65) { Self::First } else { generator.choose(Self::VARIANTS) }
    }

    pub fn get_text(self) -> &'static str {
        ["first", "second", "first/nested", "v1.0", "é", "two words"][self as usize]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TagCall {
    pub method: TagMethod,
    pub reference: ReferenceName,
    /// How many commits before the latest the tagged version is.
    pub age: usize,
}

choice_enum! {
    pub enum TagMethod {
        CreateTag,
        UpdateTag,
        ReplaceMetadata,
        DeleteTag,
    }
}

impl CallDefinition for TagCall {
    const WEIGHT: u32 = 4;

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        let method = if generator.draw_percent(40) {
            TagMethod::CreateTag
        } else {
            generator.choose_variant()
        };
        Some(Self {
            method,
            reference: ReferenceName::generate(generator),
            age: generator.draw_in(0..=5),
        })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (tags, table) = (format!("{}.tags", context.handle), context.get_table());
        let name = render_string(self.reference.get_text());
        let version = table.get_earlier(self.age).version;
        let listed = format!("{}.tags.list()", table.render_open(None));
        let create_plan =
            |source| WritePlan::new(source, WriteEffect::Unchanged).allow_any_rejection();
        match self.method {
            TagMethod::CreateTag | TagMethod::UpdateTag => {
                let method = if self.method == TagMethod::CreateTag { "create" } else { "update" };
                create_plan(format!("{tags}.{method}({name}, {version})")).with_postcondition(
                    format!("[{listed}[{name}][\"version\"], {tags}.get_version({name}), {tags}.get({name})[\"version\"]]"),
                    format!("[{version}] * 3"),
                )
            }
            TagMethod::ReplaceMetadata => create_plan(format!("{tags}.replace_metadata({name}, {{\"key0\": \"a\"}})"))
                .with_postcondition(format!("{listed}[{name}][\"metadata\"]"), "{\"key0\": \"a\"}"),
            TagMethod::DeleteTag => {
                create_plan(format!("{tags}.delete({name})")).with_postcondition(format!("{name} in {listed}"), "False")
            }
        }
        .into_step()
    }
}

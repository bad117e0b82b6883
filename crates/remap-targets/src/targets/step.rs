//! `step`: one version, built in each of its three forms.

use engine::{
    case::Case,
    check::CheckRun,
    edit::{Edit, edit},
    explanation::Explanation,
    finding::Finding,
    validation::ValidationError,
};
use serde::{Deserialize, Serialize};

use crate::{
    checks::{
        self, ProbeConfig, ProbeRecipe, QuerySet, RemapCheck, build_group_inputs, explain_history,
        features,
    },
    history::{
        Form, Group, History, Version,
        edit::lifted,
        recipe::{Budget, HistoryRecipe, decode},
    },
    model::HistoryModel,
};

/// The forms, in the order in which shrinking prefers them.
const FORMS: [Form; 3] = [Form::CompactWithLayout, Form::Compact, Form::Direct];

/// A case of the target `step`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StepCase {
    /// The forms to build.
    pub forms: Vec<Form>,
    /// The version's rewrite groups.
    pub groups: Vec<Group>,
    /// Which addresses are looked up.
    #[serde(default)]
    pub probing: ProbeConfig,
}

impl StepCase {
    fn to_history(&self) -> History {
        History::single(self.forms[0], self.groups.clone())
    }

    /// Returns the history in the form that `finding` is tagged with.
    fn build_failing_history(&self, finding: &Finding) -> History {
        let named = self.forms.iter().find(|form| finding.tags.contains(form.name()));
        History::single(*named.unwrap_or(&self.forms[0]), self.groups.clone())
    }
}

impl Case for StepCase {
    const TARGET: &'static str = "step";

    fn features() -> Vec<&'static str> {
        features::list_layout_features().chain(FORMS.map(Form::name)).collect()
    }

    fn generate(bytes: &[u8]) -> Self {
        let ((probing, recipe), draw) = decode::<(ProbeRecipe, HistoryRecipe<1>)>(bytes);
        let budget = Budget::drawn(draw);
        let history = recipe.compactions_only().resolve(budget);
        let probing = probing.resolve(&history, budget, draw);
        let (form, groups) = history.into_single();
        // Construction dominates the cost of these cases, so only one compact form is built.
        let forms = match form {
            _ if !budget.is_costly_to_build() => FORMS.to_vec(),
            Form::Compact => vec![Form::Compact],
            _ => vec![Form::CompactWithLayout],
        };
        Self { forms, groups, probing }
    }

    fn validate(&self) -> Result<(), ValidationError> {
        if !(1..=FORMS.len()).contains(&self.forms.len()) {
            return Err(ValidationError::new("forms", "expected one to three forms"));
        }
        Group::validate_all(&self.groups)?;
        self.probing.validate(&self.to_history())
    }

    fn check(&self, check_run: &mut CheckRun) {
        let mut history = self.to_history();
        let mut model = HistoryModel::new(&history);
        let groups = build_group_inputs(&history);
        let queries = QuerySet::new(&history, &model, &self.probing);
        features::record_layout_features(check_run, &history, &groups, &self.probing);
        for &next in &self.forms {
            if let Version::Rewrite { form, .. } = &mut history.0[0]
                && std::mem::replace(form, next) != next
            {
                model = HistoryModel::new(&history);
            }
            let findings = check_run.verdict.findings.len();
            RemapCheck::new(&history, &model, None, &groups, &queries)
                .run(check_run, &[next.name()]);
            // The forms share most of their code, so the next form would repeat the finding.
            if check_run.verdict.findings.len() > findings {
                break;
            }
        }
        check_run.verdict.features.extend(self.forms.iter().map(|form| form.name()));
    }

    fn edits(&self, finding: &Finding) -> Vec<Edit<Self>> {
        let history = self.build_failing_history(finding);
        let form = history.0[0].form();
        let edits =
            checks::build_history_edits(&history, &self.probing, finding, |parts: &mut (_, _)| {
                (&mut parts.0, &mut parts.1)
            });
        let history_edits = lifted(edits, move |step: &mut Self, change| {
            let mut parts =
                (History::single(form, std::mem::take(&mut step.groups)), step.probing.clone());
            change(&mut parts);
            let (form, groups) = parts.0.into_single();
            *step = Self { forms: vec![form], groups, probing: parts.1 };
        });
        let form_edits =
            self.forms.iter().map(|&form| edit(move |step: &mut Self| step.forms = vec![form]));
        form_edits.chain(history_edits).collect()
    }

    fn explain_finding(&self, finding: &Finding) -> Explanation {
        explain_history(&self.build_failing_history(finding), finding.address)
    }

    fn reproducer(&self, finding: &Finding) -> String {
        RemapCheck::with_prepared(
            &self.build_failing_history(finding),
            None,
            &self.probing,
            |remap_check| remap_check.render_reproducer(finding),
        )
    }
}

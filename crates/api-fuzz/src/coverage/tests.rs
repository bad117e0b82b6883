//! Holds `api.toml` to the calls that generated cases make on the surveyed wheel.

use std::collections::HashMap;

use engine::case::Case;
use itertools::Itertools;

use super::*;
use crate::{
    TableApiCase,
    case::{ApiStep, tags::list_tags},
    executor::execute_case,
    test_wheel::start_wheel,
};

/// Records the methods and parameters that requests pass to pylance.
const RECORD_CALLS: &str = r#"import contextlib
import inspect
import sys

called_parameters = {}


def wrap_method(qualified_name, owner, name):
    function = getattr(owner, name)
    signature = inspect.signature(function)
    parameters = set(list_parameters(function))

    def record_call(*arguments, **keywords):
        # A call from inside pylance is not generated.
        if sys._getframe(1).f_code.co_filename == "<request>":
            with contextlib.suppress(TypeError):
                passed = signature.bind(*arguments, **keywords).arguments
                called_parameters.setdefault(qualified_name, set()).update(parameters & set(passed))
        return function(*arguments, **keywords)

    is_static = isinstance(inspect.getattr_static(owner, name), (staticmethod, classmethod))
    setattr(owner, name, staticmethod(record_call) if is_static else record_call)


for method in list(list_methods()):
    wrap_method(*method)
"#;
/// The operations that other calls need before them.
const PREREQUISITES: [&str; 4] = ["create", "create_index", "branch", "tag"];
const MAX_CASE_COUNT: usize = 10_000;
const METHOD_RUN_COUNT: usize = 4;
/// After this many cases, each keyword that is still uncalled may run once more.
const CASES_PER_ROUND: usize = 100;
const KEYWORD_SUFFIX: char = '=';

fn read_called_entries(wheel: &mut Wheel) -> BTreeSet<String> {
    let source = "reply = {name: sorted(it) for name, it in called_parameters.items()}";
    list_entries(&wheel.evaluate(source).unwrap())
}

/// Lists the method of `step`, alone, with each of its arguments, and with each keyword that an entry of `uncalled` names.
fn list_choices(step: &ApiStep, uncalled: &BTreeSet<String>) -> Vec<String> {
    let json = serde_json::to_value(step).unwrap();
    let method =
        format!("{} {} {}", json["call"]["op"], json["call"]["method"], json["call"]["selector"]);
    let is_uncalled = |name: &&String| uncalled.iter().any(|entry| entry.contains(name.as_str()));
    let keywords = json["options"].as_object().unwrap().keys().filter(is_uncalled);
    let mut choices = keywords.map(|name| format!("{method} {name}{KEYWORD_SUFFIX}")).collect_vec();
    let tags = list_tags(&TableApiCase { steps: vec![step.clone()] });
    let arguments = tags.iter().filter(|tag| !tag.contains(':') || tag.starts_with("shape:"));
    choices.extend(arguments.map(|tag| format!("{method} {tag}")).chain([method.clone()]));
    choices
}

/// Running every case would take minutes, so a case runs only if it has a choice that has seldom run.
#[test]
fn generated_cases_call_what_the_survey_lists_as_generated() {
    let (mut wheel, _directory) = start_wheel();
    read_api(&mut wheel).unwrap();
    wheel.define(RECORD_CALLS).unwrap();
    let mut uncalled = list_entries(&ApiSurvey::load().generated);
    let mut run_counts = HashMap::<String, usize>::new();
    for index in 0..MAX_CASE_COUNT {
        let mut case = TableApiCase::generate(&(index as u64).to_le_bytes());
        // A keyword may need a rare table, so it is tried more often than a method.
        let get_run_limit = |choice: &str| {
            if choice.ends_with(KEYWORD_SUFFIX) {
                1 + index / CASES_PER_ROUND
            } else {
                METHOD_RUN_COUNT
            }
        };
        let is_due = |choice: &String| {
            run_counts.get(choice).is_none_or(|&count| count < get_run_limit(choice))
        };
        let is_due_step = |step: &ApiStep| list_choices(step, &uncalled).iter().any(is_due);
        if !case.steps.iter().any(is_due_step) {
            continue;
        }
        case.steps
            .retain(|step| is_due_step(step) || PREREQUISITES.contains(&step.call.get_name()));
        assert_eq!(execute_case(&case, &mut wheel).environment_error, None);
        for choice in case.steps.iter().flat_map(|step| list_choices(step, &uncalled)) {
            *run_counts.entry(choice).or_default() += 1;
        }
        uncalled = &uncalled - &read_called_entries(&mut wheel);
        if uncalled.is_empty() {
            return;
        }
    }
    panic!("no case calls {uncalled:?}");
}

#[test]
fn only_methods_and_parameters_outside_the_survey_are_new() {
    let (mut wheel, _directory) = start_wheel();
    assert_eq!(list_new_api(&mut wheel).unwrap(), BTreeSet::new());
    let additions = "import lance
lance.LanceDataset.vacuum = lambda self, depth: None
lance.LanceDataset.validate = lambda self, thorough=False: None";
    wheel.define(additions).unwrap();
    let expected = ["LanceDataset.vacuum", "LanceDataset.validate(thorough)"];
    assert_eq!(list_new_api(&mut wheel).unwrap().iter().collect_vec(), expected);
}

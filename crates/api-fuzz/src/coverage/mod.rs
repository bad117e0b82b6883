//! Compares a wheel's table API with the survey in `api.toml` of what is generated and what is not.

use std::collections::{BTreeMap, BTreeSet};

use pylance::Wheel;
use serde::Deserialize;
use table::backend::Failure;

/// The release whose API `api.toml` lists.
pub const SURVEYED_RELEASE: semver::Version = semver::Version::new(15, 0, 0);

/// The parameters of each method.
type MethodParameters = BTreeMap<String, Vec<String>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ApiSurvey {
    generated: MethodParameters,
    excluded: Vec<ApiExclusion>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ApiExclusion {
    #[expect(dead_code, reason = "the file must give it, for its readers")]
    reason: String,
    /// Whole methods.
    #[serde(default)]
    methods: Vec<String>,
    /// Parameters of generated methods.
    #[serde(default)]
    parameters: MethodParameters,
}

impl ApiSurvey {
    fn load() -> Self {
        toml::from_str(include_str!("../../api.toml")).expect("api.toml is valid")
    }

    /// Lists the entries of `api` that the survey does not mention.
    fn list_unknown(&self, mut api: MethodParameters) -> BTreeSet<String> {
        let mut known = list_entries(&self.generated);
        for exclusion in &self.excluded {
            api.retain(|method, _| !exclusion.methods.contains(method));
            known.extend(list_entries(&exclusion.parameters));
        }
        // The parameters of a new method need no mention of their own.
        for (_, parameters) in api.iter_mut().filter(|(method, _)| !known.contains(*method)) {
            parameters.clear();
        }
        &list_entries(&api) - &known
    }
}

/// Lists each method as `method`, and each parameter as `method(parameter)`.
fn list_entries(api: &MethodParameters) -> BTreeSet<String> {
    let mut entries = BTreeSet::from_iter(api.keys().cloned());
    for (method, parameters) in api {
        entries.extend(parameters.iter().map(|parameter| format!("{method}({parameter})")));
    }
    entries
}

fn read_api(wheel: &mut Wheel) -> Result<MethodParameters, Failure> {
    wheel.define(include_str!("api_surface.py"))?;
    wheel.evaluate("reply = list_api()")
}

/// Lists the methods and parameters of `wheel` that [`SURVEYED_RELEASE`] lacks, and no case calls.
pub fn list_new_api(wheel: &mut Wheel) -> Result<BTreeSet<String>, Failure> {
    Ok(ApiSurvey::load().list_unknown(read_api(wheel)?))
}

#[cfg(test)]
mod tests;

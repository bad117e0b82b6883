//! Renders a finding of a [`RemapCheck`] as the body of a test.

use engine::finding::{Finding, FindingValue, Property};
use itertools::Itertools;

use super::{RemapCheck, metadata::NO_RESULT_SYMPTOM};
use crate::{
    codegen::{
        HELPERS, IMPORTS, render_address, render_deep_size, render_entries, render_entry,
        render_outcome, render_remap, render_size_assertion,
    },
    history::{Address, Outcome},
};

impl RemapCheck<'_> {
    /// Renders the body of a test that fails while Lance has the bug of `finding`.
    pub fn render_reproducer(&self, finding: &Finding) -> String {
        let input = match finding.cause.property {
            Property::GroupOrder => self.build_reordered_input(),
            _ => self.build_input(),
        };
        let remap = render_remap(&input);
        let statements = match (finding.cause.property, finding.address) {
            (Property::Independence, Some(address)) => {
                self.render_independence_test(&remap, address)
            }
            (Property::Equality, _) if finding.expected == FindingValue::Flag(true) => {
                format!("let build_remap = || {remap};\nassert_eq!(build_remap(), build_remap());")
            }
            (Property::Equality, _) => {
                format!("assert_ne!({remap}, {});", self.with_deleting_input(render_remap))
            }
            _ => format!("let remap = {remap};\n{}", self.render_assertions(finding)),
        };
        format!("{IMPORTS}{HELPERS}\n{statements}\n")
    }

    fn render_independence_test(&self, remap: &str, address: Address) -> String {
        let deleting = self.with_deleting_input(render_remap);
        let expected = self.get_expected_outcome(address);
        let in_batch = render_entry(expected.applied_to(address).map(|to| to.0));
        let (single, address) = (render_outcome(expected), render_address(address.0));
        format!(
            "let build_remap = || {remap};
let (remap, deleting) = (build_remap(), {deleting});
let look_up = |remap: &RowAddrRemap| {{
    let mut batch = [Some({address})];
    remap.remap_in_place(&mut batch);
    (batch[0], remap.get({address}))
}};
let [_, interleaved, _] = [&deleting, &remap, &deleting].map(look_up);
drop(deleting);
assert_eq!([interleaved, look_up(&build_remap())], [({in_batch}, {single}); 2]);"
        )
    }

    /// Returns the model's outcome for `address`, which is one of the queried addresses.
    fn get_expected_outcome(&self, address: Address) -> Outcome {
        let index = self.queries.addresses.iter().position(|&queried| queried == address);
        index.map_or(Outcome::Unaffected, |index| self.expected_results.outcomes[index])
    }

    fn render_batch_assertion(&self, finding: &Finding) -> String {
        let entries =
            finding.batch.iter().map(|entry| entry.map(|address| address.0)).collect_vec();
        let batch = self.queries.batches.iter().find(|batch| batch.entries == entries);
        let expected = batch
            .into_iter()
            .flat_map(|batch| batch.iter_expected(&self.expected_results.outcomes));
        let (input, expected) = (render_entries(entries), render_entries(expected));
        format!(
            "let mut batch = {input};\nremap.remap_in_place(&mut batch);\nassert_eq!(batch, {expected});"
        )
    }

    fn render_assertions(&self, finding: &Finding) -> String {
        if !finding.batch.is_empty() {
            return self.render_batch_assertion(finding);
        }
        if let Some(address) = finding.address {
            return render_get_assertion(address, self.get_expected_outcome(address));
        }
        if let Some(assertion) = render_size_assertion(&render_deep_size("remap"), finding) {
            return assertion;
        }
        match (finding.cause.property, &finding.expected) {
            (Property::AffectedFragments, FindingValue::Fragments(ids)) => format!(
                "assert_eq!(Vec::from_iter(remap.affected_fragments()), Vec::<u32>::from({ids:?}));"
            ),
            (Property::FullyDeletedFragments, _) if finding.cause.symptom == NO_RESULT_SYMPTOM => {
                "assert!(remap.fully_deleted_fragments().is_some());".to_owned()
            }
            (Property::FullyDeletedFragments, FindingValue::Fragments(ids)) => format!(
                "if let Some(deleted) = remap.fully_deleted_fragments() {{\n    \
                 assert_eq!(Vec::from_iter(deleted), Vec::<u32>::from({ids:?}));\n}}"
            ),
            (_, FindingValue::Flag(is_empty)) => {
                format!("assert_eq!(remap.is_empty(), {is_empty});")
            }
            // The process crashed, or failed outside a lookup, so the test makes every call.
            _ => self.render_all_calls(),
        }
    }

    fn render_all_calls(&self) -> String {
        let addresses = &self.queries.addresses;
        let lookups = addresses.iter().zip(&self.expected_results.outcomes);
        let assertions =
            lookups.map(|(&address, &expected)| render_get_assertion(address, expected)).join("\n");
        let batch = render_entries(addresses.iter().map(|address| Some(address.0)));
        format!(
            "{assertions}\nremap.remap_in_place(&mut {batch});\n\
             let _ = (remap.affected_fragments(), remap.fully_deleted_fragments(), remap.is_empty());"
        )
    }
}

fn render_get_assertion(address: Address, expected: Outcome) -> String {
    format!("assert_eq!(remap.get({}), {});", render_address(address.0), render_outcome(expected))
}

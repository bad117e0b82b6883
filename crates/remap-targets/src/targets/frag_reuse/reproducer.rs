//! Renders a finding as the body of a test that makes the driver's calls.

use engine::finding::{Finding, FindingValue, Property};
use itertools::Itertools;

use super::{
    DRIVER_SOURCE,
    check::{self, FragReuseCheck},
    driver::StoredHistory,
    ledger::{LEDGER_SUBJECT, TAGGED_LEDGER_SUBJECT},
    lineage::sort_by_lineage,
};
use crate::{
    codegen::{
        HELPERS, quote::append_driver_items, render_address, render_array, render_deep_size,
        render_entries, render_entry, render_map_entry, render_row_set, render_size_assertion,
    },
    subject::GroupInput,
};

fn render_bytes(bytes: &[u8]) -> String {
    format!("b\"{}\".to_vec()", bytes.escape_ascii())
}

impl FragReuseCheck<'_> {
    pub fn render_reproducer(&self, finding: &Finding) -> String {
        let statements = match (&*finding.cause.subject, finding.cause.property) {
            (LEDGER_SUBJECT | TAGGED_LEDGER_SUBJECT, _) => self.render_ledger_test(finding),
            (_, Property::RefusesInvalid) => {
                let bytes = render_bytes(&self.encode_invalid_layout().unwrap_or_default());
                format!("assert!(build_compact_index(&{bytes}).is_err());")
            }
            _ => self.render_index_test(finding),
        };
        append_driver_items(&format!("{HELPERS}\n{statements}"), DRIVER_SOURCE)
    }

    fn render_ledger_test(&self, finding: &Finding) -> String {
        let has_valid_lineage = sort_by_lineage(&self.case.versions).is_ok();
        let input = self.build_ledger_input(&finding.cause.subject, has_valid_lineage);
        let StoredHistory { index_version, type_url, value, file } = &input.stored;
        let value = render_bytes(value);
        let file =
            file.as_ref().map_or("None".into(), |file| format!("Some({})", render_bytes(file)));
        let render_translation =
            |raw: u64| format!("translate_address(&decoded.unwrap(), {})", render_address(raw));
        let summary =
            format!("summarize_ledger(&decoded.unwrap(), &{})", render_bytes(&input.reference));
        let assertion = match (finding.cause.property, finding.address, &finding.expected) {
            (Property::RefusesInvalid, ..) => "assert!(decoded.is_err());".to_owned(),
            (Property::Consistent, _, FindingValue::Text(expected)) => {
                format!("assert_eq!(format!(\"{{:?}}\", {summary}), {expected:?});")
            }
            (_, Some(address), &FindingValue::Entry(to)) => {
                let expected = render_entry(to.map(|to| to.0));
                format!("assert_eq!({}, {expected});", render_translation(address.0))
            }
            (_, Some(address), _) => render_translation(address.0) + ";",
            _ => render_size_assertion(&render_deep_size("decoded.unwrap()"), finding)
                .unwrap_or(summary + ";"),
        };
        format!(
            "let (type_url, value, file) = ({type_url:?}.into(), {value}, {file});\n\
             let decoded = decode_ledger(&StoredHistory {{ index_version: {index_version}, type_url, value, file }});\n\
             {assertion}"
        )
    }

    fn render_index_test(&self, finding: &Finding) -> String {
        let render_group = |GroupInput { survivors, old, new }: &GroupInput| {
            format!("build_group(&{}, &{old:?}, &{new:?})", render_row_set(survivors))
        };
        let render_version =
            |groups: &Vec<_>| format!("vec!{}", render_array(groups.iter().map(render_group)));
        let render_map =
            |map: &Vec<_>| format!("vec![{}]", map.iter().map(render_map_entry).join(", "));
        let versions = render_array(self.groups.iter().map(render_version));
        let index = match &*finding.cause.subject {
            check::COMPACT_SUBJECT => "build_compact_index(&bytes)".to_owned(),
            subject => format!(
                "build_materialized_index(&bytes, &{}, {})",
                render_array(self.expected_results.direct_maps.iter().map(render_map)),
                subject == check::FROM_MAPS_SUBJECT
            ),
        };
        let assertion = render_size_assertion("get_index_size(&index)", finding)
            .unwrap_or_else(|| self.render_index_assertion(finding));
        format!(
            "let bytes = build_content(vec!{versions}).encode_to_vec();\nlet index = {index}.unwrap();\n{assertion}"
        )
    }

    fn render_index_assertion(&self, finding: &Finding) -> String {
        let property = finding.cause.property;
        if property == Property::NullStaysNull {
            let (method, value) =
                (&finding.cause.symptom, render_address(self.get_null_slot_value()));
            return format!(
                "let ids = remap_null_id(&index, {method:?}, {value});\n\
                 assert!(ids.iter().all(Option::is_none), \"null became {{ids:x?}}\");"
            );
        }
        if finding.tags.contains(check::WHOLE_FRAGMENT_TAG)
            && let Some((from, to)) = self.find_first_survivor()
        {
            let (fragment, to) = (from.fragment(), render_address(to.0));
            return format!("assert!(remapped_fragment_contains(&index, {fragment}, {to}));");
        }
        let coverage = format!("remap_coverage(&index, &{:?})", self.case.list_covered_ids());
        match &finding.expected {
            FindingValue::Fragments(ids) => {
                format!("assert_eq!(Vec::from_iter({coverage}), Vec::<u32>::from({ids:?}));")
            }
            FindingValue::Flag(is_empty) => {
                format!("assert_eq!(is_index_empty(&index), {is_empty});")
            }
            FindingValue::Text(lists) if property == Property::Consistent => {
                format!("assert_eq!(format!(\"{{:?}}\", list_fragment_ids(&bytes)), {lists:?});")
            }
            _ if let Some(method) =
                finding.tags.iter().find(|tag| tag.starts_with("remap_row")) =>
            {
                self.render_batch_assertions(method, finding)
            }
            _ => {
                let lookups = self.render_batch_assertions(check::SINGLE_LOOKUP_METHOD, finding);
                format!(
                    "{lookups}\n(list_fragment_ids(&bytes), is_index_empty(&index), {coverage});"
                )
            }
        }
    }

    /// Renders an assertion for the batch of `finding`, or for every batch if it has none.
    fn render_batch_assertions(&self, method: &str, finding: &Finding) -> String {
        let failed_batch =
            finding.batch.iter().map(|entry| entry.map(|address| address.0)).collect_vec();
        let mut assertions = Vec::new();
        for batch in &self.queries.batches {
            if failed_batch.is_empty() || batch.entries == failed_batch {
                let input = render_entries(batch.entries.iter().copied());
                let expected = render_entries(self.compute_expected_batch(method, batch));
                assertions.push(format!(
                    "assert_eq!(remap_batch(&index, {method:?}, &{input}), {expected});"
                ));
            }
        }
        assertions.iter().unique().join("\n")
    }
}

//! Reproducers are valid Rust, and need nothing but Lance and its dependencies.

use std::collections::BTreeSet;

use engine::{
    case::Case,
    finding::{Finding, FindingValue, Property},
    triage::{self, FailingCase},
};
use remap_targets::{history::Address, targets::*};
use syn::visit::{self, Visit};

use crate::{
    mutant_subject::SPLIT_OFF_BY_ONE,
    properties::build_subjects,
    support::{find_failures, generate_cases, shrink_failure},
};

/// Compiles the snapshot of [`shrunk_reproducer_matches_snapshot`], and runs it on Lance.
#[allow(clippy::single_range_in_vec_init, reason = "it is a list of runs with one element")]
mod snapshot {
    include!("snapshots/integration__reproducers__chain_get.snap.rs");
}

#[test]
fn shrunk_reproducer_matches_snapshot() {
    let subjects = build_subjects::<SPLIT_OFF_BY_ONE>();
    let failure = find_failures(generate_cases::<ChainCase>(), &subjects).next().unwrap();
    let failure = shrink_failure(failure, &subjects);
    let source = triage::render_reproducer(&failure, "15.0.0").source;
    insta::assert_binary_snapshot!("chain_get.rs", source.into_bytes());
    let patched = triage::render_reproducer(&failure, "15.0.0 (not the released crate)").source;
    assert!(patched.contains("with Lance 15.0.0 (not the released crate).\n"), "{patched}");
}

/// The unqualified functions that reproducers call, from the standard library and from Lance.
const IMPORTED_FUNCTIONS: &[&str] = &[
    "Some",
    "Ok",
    "drop",
    "is_frag_reuse_index_entry",
    "translate_in_block",
    "build_version_meta",
    "compute_row_offset_array",
    "created_at_version_meta_to_pb",
    "last_updated_at_version_meta_to_pb",
    "read_row_ids",
    "rechunk_sequences",
    "rechunk_version_sequences",
    "refresh_row_latest_update_meta_for_full_frag_rewrite_cols",
    "refresh_row_latest_update_meta_for_partial_frag_rewrite_cols",
    "select_row_ids",
    "wrap_with_row_id_and_delete",
    "write_row_ids",
    "create_writer",
    "compute_tagged_retention",
    "split_trim_elements",
];

/// The functions, variants and variables that a file defines, and the unqualified functions that it calls.
#[derive(Default)]
struct NameUsage {
    defined: BTreeSet<String>,
    called: BTreeSet<String>,
}

impl Visit<'_> for NameUsage {
    fn visit_signature(&mut self, signature: &syn::Signature) {
        self.defined.insert(signature.ident.to_string());
        visit::visit_signature(self, signature);
    }

    fn visit_variant(&mut self, variant: &syn::Variant) {
        self.defined.insert(variant.ident.to_string());
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        self.defined.insert(pattern.ident.to_string());
    }

    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        if let syn::Expr::Path(function) = &*call.func {
            self.called.extend(function.path.get_ident().map(ToString::to_string));
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let root = &path.segments[0].ident;
        assert!(root != "crate" && root != "super", "a path starts with `{root}`");
        visit::visit_path(self, path);
    }

    /// Most calls are in the arguments of assertions, which `syn` leaves as tokens.
    fn visit_macro(&mut self, invocation: &syn::Macro) {
        if invocation.path.is_ident("assert") || invocation.path.is_ident("assert_eq") {
            let parser = syn::punctuated::Punctuated::<syn::Expr, syn::Token![,]>::parse_terminated;
            for argument in &invocation.parse_body_with(parser).unwrap() {
                self.visit_expr(argument);
            }
        }
    }
}

/// Builds findings of `subject` that together reach every branch of the reproducer generators.
fn build_findings(target: &str, subject: &str) -> Vec<Finding> {
    let address = Address(0);
    let tagged = |tag: &str| {
        let mut finding = Finding::new(Property::RemapInPlace, "", "");
        finding.tags.insert(tag.to_owned());
        finding
    };
    let mut in_batch = Finding::new(Property::RemapInPlace, "", "");
    in_batch.batch = vec![Some(address)];
    let findings = [
        Finding::new(Property::NoAbort, "", ""),
        Finding::new(Property::NoPanic, "", "").at(address),
        Finding::new(Property::Get, FindingValue::Entry(None), "").at(address),
        Finding::new(Property::Independence, "", "").at(address),
        Finding::new(Property::RefusesInvalid, "", ""),
        Finding::new(Property::DeepSize, FindingValue::Bytes(1), FindingValue::Bytes(2)),
        Finding::new(Property::AffectedFragments, FindingValue::Fragments(vec![0]), ""),
        Finding::new(Property::FullyDeletedFragments, FindingValue::Fragments(vec![0]), ""),
        Finding::new(Property::IsEmpty, FindingValue::Flag(false), ""),
        Finding::new(Property::Consistent, "[]", ""),
        Finding::new(Property::NullStaysNull, "", "").with_symptom("remap_row_ids_array"),
        Finding::new(Property::DistinctAddresses, "", ""),
        Finding::new(Property::DecodersAgree, "", "").at(address),
        Finding::new(Property::Partition, "Shape returns []", ""),
        tagged("set with a whole fragment"),
        tagged("remap_row_ids_record_batch"),
        in_batch,
    ];
    let complete = |mut finding: Box<Finding>| {
        (finding.target, finding.cause.subject) = (target.to_owned(), subject.to_owned());
        *finding
    };
    findings.map(complete).into()
}

fn assert_self_contained<C: Case>(case: &C, subjects: &[&str]) {
    for finding in subjects.iter().flat_map(|subject| build_findings(C::TARGET, subject)) {
        let failure = FailingCase { case: Box::new(case.clone()), finding };
        let source = triage::render_reproducer(&failure, "15.0.0").source;
        let file = syn::parse_file(&source).unwrap_or_else(|error| panic!("{error} in:\n{source}"));
        let mut usage = NameUsage::default();
        usage.visit_file(&file);
        usage.defined.extend(IMPORTED_FUNCTIONS.iter().map(ToString::to_string));
        let undefined = Vec::from_iter(usage.called.difference(&usage.defined));
        assert!(undefined.is_empty(), "{undefined:?} are undefined in:\n{source}");
    }
}

/// Returns the first generated case whose JSON is short and contains `text`.
fn find_small_case<C: Case>(text: &str) -> C {
    let is_suitable = |case: &C| {
        let json = serde_json::to_string(case).unwrap();
        json.len() < 500 && json.contains(text)
    };
    generate_cases().take(1000).find(is_suitable).unwrap()
}

#[test]
fn remap_reproducers_are_self_contained() {
    assert_self_contained(&find_small_case::<StepCase>("survivors"), &["lance"]);
    assert_self_contained(&find_small_case::<ChainCase>("direct"), &["lance"]);
    assert_self_contained(&find_small_case::<InvalidCase>("survivors"), &["lance"]);
    assert_self_contained(&find_small_case::<IdCostCase>("compact"), &["lance"]);
}

#[cfg(feature = "table")]
#[test]
fn reproducers_with_drivers_are_self_contained() {
    let subjects = ["lance", "lance materialized", "lance ledger", "lance tagged ledger"];
    assert_self_contained(&find_small_case::<FragReuseCase>("survivors"), &subjects);
    let subjects = ["lance", "lance ledger", "lance counts"];
    // The first field of a history is field 1, with length-delimited encoding.
    assert_self_contained(&find_small_case::<DecodeCase>(r#""0a"#), &subjects);
    assert_self_contained(&find_small_case::<RowIdsCase>("compact"), &["lance"]);
    assert_self_contained(&find_small_case::<RowMapCase>("labels"), &["lance"]);
    assert_self_contained(&find_small_case::<RetentionCase>("legacy"), &["lance"]);
    assert_self_contained(&find_small_case::<PartitionCase>("runs"), &["lance"]);
    assert_self_contained(&find_small_case::<PartitionCase>("mislabelled"), &["lance"]);
}

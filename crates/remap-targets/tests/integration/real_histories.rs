//! The model and every subject translate each address as a real table did.

use std::{fs, io, path::Path};

use engine::{case::AnyCase, check::CheckContext};
use flate2::read::GzDecoder;
use lance_table::{
    format::pb::fragment_reuse_index_details::InlineContent,
    system_index::frag_reuse::{CompactFragReuseIndex, FragReuseIndexDetails},
};
use prost::Message;
use remap_targets::{
    checks::ProbeConfig,
    history::{Address, Form, History, Version},
    model::HistoryModel,
    subject::{Subjects, recorded_history},
    targets::{ChainCase, FragReuseCase},
};

/// A table's fragment reuse index, and what scans of that table showed.
struct RealHistory {
    details: FragReuseIndexDetails,
    /// Each old address with its final address, or `None` if the row was deleted.
    moves: Vec<(Address, Option<Address>)>,
}

fn load_real_histories() -> Vec<RealHistory> {
    let parse_address = |text: &str| Address(text.parse().unwrap());
    let mut histories = Vec::new();
    for entry in fs::read_dir("../../tests/data/histories").unwrap() {
        let path = entry.unwrap().path();
        let file_name = path.file_name().unwrap().to_str().unwrap();
        let Some(name) = file_name.strip_suffix(".csv.gz") else { continue };
        let encoded =
            fs::read(Path::new("../../corpus/decode").join(format!("real-{name}.binpb"))).unwrap();
        let details = InlineContent::decode(&*encoded).unwrap().try_into().unwrap();
        let csv = io::read_to_string(GzDecoder::new(fs::File::open(&path).unwrap())).unwrap();
        let mut moves = Vec::new();
        for line in csv.lines().skip(1) {
            let (old, new) = line.split_once(',').unwrap();
            moves.push((parse_address(old), (!new.is_empty()).then(|| parse_address(new))));
        }
        histories.push(RealHistory { details, moves });
    }
    assert_eq!(histories.len(), 9);
    histories
}

fn convert_to_form(history: &History, form: Form) -> History {
    let convert = |version: &Version| Version::Rewrite { form, groups: version.groups().to_vec() };
    History(history.0.iter().map(convert).collect())
}

#[test]
fn model_and_subjects_match_table_scans() {
    let subjects = Subjects::default();
    for RealHistory { details, moves } in load_real_histories() {
        let history = recorded_history(&details).unwrap();
        assert_eq!(history.beyond_stock_writer(), None);
        let index = CompactFragReuseIndex::try_new(Default::default(), details).unwrap();
        assert!(moves.iter().all(|(old, new)| index.remap_row_id(old.0).map(Address) == *new));

        // The model is compared with the scans, and each target compares its subjects with the model
        // on the same addresses.
        let pinned_addresses = moves.iter().map(|(old, _)| *old).collect();
        let probing = ProbeConfig { pinned_addresses, ..ProbeConfig::default() };
        let mut cases: Vec<Box<dyn AnyCase>> =
            vec![Box::new(FragReuseCase::new(history.clone(), probing.clone()))];
        for form in [Form::Compact, Form::CompactWithLayout, Form::Direct] {
            let versions = convert_to_form(&history, form);
            let model = HistoryModel::new(&versions);
            for &(old, new) in &moves {
                assert_eq!(model.get(old).applied_to(old), new, "{old}");
            }
            cases.push(Box::new(ChainCase {
                versions,
                nesting: Default::default(),
                probing: probing.clone(),
            }));
        }
        for case in cases {
            let verdict = case.run(CheckContext::new(&[&subjects], &[]));
            assert_eq!(verdict.findings, []);
            assert!(verdict.addresses >= moves.len() as u64);
        }
    }
}

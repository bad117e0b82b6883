//! Tests with the linked crates as the reader and the writer, including histories and `trace`.

use std::{
    fs, io,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use lance::deps::arrow_array::{
    ArrayRef, Int32Array, RecordBatch, RecordBatchIterator, StringArray,
};
use lance::table::format::pb::fragment_reuse_index_details as pb;
use lance::{
    Dataset,
    dataset::{
        CommitBuilder, InsertBuilder, MergeInsertBuilder, WhenMatched, WhenNotMatched, WriteMode,
        WriteParams,
        optimize::{CompactionOptions, compact_files},
        transaction::{Operation, RewriteGroup, Transaction},
    },
    index::{DatasetIndexExt, frag_reuse::frag_reuse_entry_appending},
};
use lance_index::{
    IndexType,
    frag_reuse::{
        row_map::{RowMapWriter, SourceRows},
        stable_partition::MAPPING_FILE,
    },
    optimize::OptimizeOptions,
    scalar::{IndexStore, InvertedIndexParams, ScalarIndexParams, lance_format::LanceIndexStore},
};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use super::{copy_fixture, project_indexes, read_files, run_audit, run_audit_with, run_command};

const SPECIAL_NAME: &str = "Robert'); \"x\" --";

#[test]
fn fixtures_get_their_verdicts_and_are_not_modified() {
    let (corrupt, healthy, out) =
        (copy_fixture("lost_rows.lance"), copy_fixture("tiny_chain.lance"), tempdir().unwrap());
    let before = (read_files(corrupt.path()), read_files(healthy.path()));
    assert_eq!(
        project_indexes(&run_audit(corrupt.path(), 1), &["name", "status", "lost"]),
        json!([["id_idx", "damaged", 8]])
    );
    assert_eq!(
        project_indexes(
            &run_audit_with(&["--lance", "15.0.0"], healthy.path(), 0),
            &["status", "method"]
        ),
        json!([["healthy", "in_full"]])
    );
    assert_eq!(
        run_command(
            &["audit", "--lance", "15.0.0", "--out", out.path().to_str().unwrap()],
            healthy.path(),
            b""
        )
        .0,
        0
    );
    assert_eq!(run_command(&["replay"], &out.path().join("history.json"), b"").0, 0);
    assert!((read_files(corrupt.path()), read_files(healthy.path())) == before);
}

#[test]
fn traces_match_the_moves_recorded_by_scans() {
    let mut sources = vec![(
        PathBuf::from("tests/data/tables/tiny_chain.lance"),
        fs::read_to_string("tests/data/tables/tiny_chain.moves.csv").unwrap(),
    )];
    for (path, bytes) in read_files("tests/data/histories".as_ref()) {
        let Some(name) = path.to_str().unwrap().strip_suffix(".csv.gz") else { continue };
        let moves = io::read_to_string(flate2::read::GzDecoder::new(&*bytes)).unwrap();
        sources.push((format!("corpus/decode/real-{name}.binpb").into(), moves));
    }
    assert_eq!(sources.len(), 10);
    for (source, moves) in sources {
        assert!(
            run_command(&["trace", "--csv"], &source, moves.as_bytes()).1 == moves,
            "{source:?}"
        );
    }
}

#[test]
fn trace_accepts_each_address_format() {
    let table = Path::new("tests/data/tables/tiny_chain.lance");
    let trace = run_command(&["trace", "1:3"], table, b"").1;
    assert!(
        trace.contains("(1, 3) is moved to (6, 10)") && trace.contains("result: (10, 9)"),
        "{trace}"
    );
    for input in [
        "4294967299",
        "0x100000003\n\n",
        "\u{feff} (1, 3)\r\n",
        "old_addr;new_addr\r\"4294967299\";1",
    ] {
        assert_eq!(run_command(&["trace"], table, input.as_bytes()).1, trace, "{input}");
    }
    for input in ["1:3\n1,3", "1:3\n4.29E+09", "1:3\n1:4294967296"] {
        let (status, stdout, error) = run_command(&["trace"], table, input.as_bytes());
        assert!(status == 2 && stdout.is_empty() && error.contains("line 2"), "{input}: {error}");
    }
}

#[test]
fn an_unreadable_table_is_rejected_with_the_cause() {
    let assert_rejected = |path: &Path, cause: &str| {
        let (status, _, error) = run_command(&["audit"], path, b"");
        assert!(status == 2 && error.contains(cause), "{cause}: {error}");
    };
    assert_rejected("no such table".as_ref(), "cannot find");
    assert_rejected("src".as_ref(), "not a Lance table");
    for (directory, cause) in
        [("_versions", "truncated"), ("data", "truncated"), ("_indices", "cannot be read")]
    {
        let table = copy_fixture("tiny_chain.lance");
        for (path, bytes) in read_files(&table.path().join(directory)) {
            fs::write(table.path().join(directory).join(path), &bytes[..bytes.len() / 2]).unwrap();
        }
        assert_rejected(table.path(), cause);
    }
    for foreign in ["Cargo.toml", "tests/data/tables/tiny_chain.moves.csv"] {
        assert_eq!(run_command(&["trace", "0"], foreign.as_ref(), b"").0, 2);
    }
}

fn build_rows(ids: impl Iterator<Item = i32> + Clone) -> RecordBatch {
    let numbers = |number: fn(i32) -> Option<i32>| {
        Arc::new(Int32Array::from_iter(ids.clone().map(number))) as ArrayRef
    };
    let words = || {
        Arc::new(StringArray::from_iter_values(ids.clone().map(|id| format!("the word{id}"))))
            as ArrayRef
    };
    let (id, class) = (numbers(Some), numbers(|id| (id % 4 > 0).then_some(id % 4)));
    let columns = [
        ("id", id.clone()),
        ("class", class),
        (SPECIAL_NAME, words()),
        ("text", words()),
        ("zone", id),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
        .unwrap()
}

fn create_reader(
    batch: RecordBatch,
) -> Box<dyn lance::deps::arrow_array::RecordBatchReader + Send> {
    Box::new(RecordBatchIterator::new([Ok(batch.clone())], batch.schema()))
}

async fn append_rows(directory: &TempDir, ids: Range<i32>, max_rows_per_file: usize) -> Dataset {
    let params = WriteParams { max_rows_per_file, mode: WriteMode::Append, ..Default::default() };
    Dataset::write(create_reader(build_rows(ids)), directory.path().to_str().unwrap(), Some(params))
        .await
        .unwrap()
}

/// Builds an index of each kind, under the kind's name.
async fn create_indexes(table: &mut Dataset, kinds: &[(&str, &str)]) {
    for &(kind, column) in kinds {
        let (name, column) = (Some(kind.to_owned()), format!("`{column}`"));
        let scalar = ScalarIndexParams { index_type: kind.into(), params: None };
        match kind {
            "inverted" => {
                table
                    .create_index(
                        &[&column],
                        IndexType::Inverted,
                        name,
                        &InvertedIndexParams::default(),
                        true,
                    )
                    .await
            }
            _ => table.create_index(&[&column], IndexType::Scalar, name, &scalar, true).await,
        }
        .unwrap();
    }
}

async fn compact_table(
    table: &mut Dataset,
    target_rows_per_fragment: usize,
    defer_index_remap: bool,
) {
    let options = CompactionOptions {
        target_rows_per_fragment,
        defer_index_remap,
        materialize_deletions_threshold: 0.0,
        ..Default::default()
    };
    compact_files(table, options, None).await.unwrap();
}

fn block_on(test: impl Future<Output = ()>) {
    tokio::runtime::Runtime::new().unwrap().block_on(Box::pin(test));
}

#[test]
fn corruption_in_one_small_fragment_is_found_and_repaired() {
    const KINDS: [(&str, &str); 5] = [
        ("btree", "id"),
        ("bitmap", "class"),
        ("ngram", SPECIAL_NAME),
        ("inverted", "text"),
        ("zonemap", "zone"),
    ];
    block_on(async {
        let directory = tempdir().unwrap();
        append_rows(&directory, 0..4000, 500).await;
        assert!(run_command(&["audit"], directory.path(), b"").1.contains("nothing to check"));
        let mut table = append_rows(&directory, 4000..4004, 2).await;
        create_indexes(&mut table, &KINDS).await;
        compact_table(&mut table, 10, true).await;
        table.delete("id = 4000").await.unwrap();
        assert_eq!(
            project_indexes(&run_audit(directory.path(), 0), &["status"]),
            json!(vec![["healthy"]; 5])
        );

        // K1.
        compact_table(&mut table, 10, false).await;
        let id = table.fragments().last().unwrap().id;
        let (corrupt, healthy) = (json!(["damaged", 3, [id]]), json!(["healthy", null, null]));
        let expected = json!([healthy, corrupt, corrupt, corrupt, healthy]);
        assert_eq!(
            project_indexes(&run_audit(directory.path(), 1), &["status", "lost", "fragments"]),
            expected
        );
        create_indexes(&mut table, &KINDS).await;
        run_audit(directory.path(), 0);
    });
}

/// Updates one row in place in a table with this many `fragments`, and returns the `name`, `lost`,
/// `wrong` and `doubled` of each index.
fn audit_after_in_place_update(fragments: i32) -> Vec<Value> {
    let directory = tempdir().unwrap();
    block_on(async {
        let mut table = append_rows(&directory, 0..3 * fragments, 3).await;
        create_indexes(&mut table, &[("btree", "id"), ("bitmap", "class"), ("inverted", "text")])
            .await;
        // K10.
        let source = build_rows(1..2).project(&[0, 1, 3]).unwrap();
        let columns = vec![
            source.column(0).clone(),
            Arc::new(Int32Array::from(vec![3])),
            source.column(2).clone(),
        ];
        let mut merge = MergeInsertBuilder::try_new(Arc::new(table), vec!["id".into()]).unwrap();
        let merge =
            merge.when_matched(WhenMatched::UpdateAll).when_not_matched(WhenNotMatched::DoNothing);
        let source = create_reader(RecordBatch::try_new(source.schema(), columns).unwrap());
        let mut table =
            (*merge.try_build().unwrap().execute_reader(source).await.unwrap().0).clone();
        table.optimize_indices(&OptimizeOptions::append()).await.unwrap();
    });
    let report =
        project_indexes(&run_audit(directory.path(), 1), &["name", "lost", "wrong", "doubled"]);
    report.as_array().unwrap().clone()
}

#[test]
fn wrong_and_duplicate_rows_are_counted_separately() {
    let report = audit_after_in_place_update(2);
    assert!(
        report.contains(&json!(["bitmap", 0, 1, 0]))
            && report.contains(&json!(["inverted", 0, 0, 3])),
        "{report:?}"
    );
    // With one fragment, the stale segment covers none.
    let report = audit_after_in_place_update(1);
    assert!(report.contains(&json!(["bitmap", null, null, null])), "{report:?}");
}

#[test]
fn the_raw_tokenizer_causes_no_false_positive() {
    block_on(async {
        let directory = tempdir().unwrap();
        let texts = Arc::new(StringArray::from(vec!["a b  c d e f g h i j"])) as ArrayRef;
        let rows = create_reader(RecordBatch::try_from_iter([("text", texts)]).unwrap());
        let mut table =
            Dataset::write(rows, directory.path().to_str().unwrap(), None).await.unwrap();
        let raw = InvertedIndexParams::default().base_tokenizer("raw".into());
        table.create_index(&["text"], IndexType::Inverted, None, &raw, true).await.unwrap();
        assert_eq!(
            project_indexes(&run_audit(directory.path(), 0), &["status"]),
            json!([["healthy"]])
        );
    });
}

#[test]
fn an_index_that_the_planner_skips_is_reported_as_unused() {
    block_on(async {
        let directory = tempdir().unwrap();
        create_indexes(
            &mut append_rows(&directory, 0..9, 3).await,
            &[("btree", "id"), ("bloomfilter", "id")],
        )
        .await;
        assert_eq!(
            project_indexes(&run_audit(directory.path(), 0), &["name", "status"]),
            json!([["bloomfilter", "unused"], ["btree", "healthy"]])
        );
    });
}

/// Rewrites fragment 0, of the ids 0 to 3, into fragments that hold `written`. The tagged history
/// says that a stable partition sent each row to the fragment in `labels`, or that it kept them in order.
async fn commit_manual_rewrite(
    directory: &TempDir,
    written: [[i32; 2]; 2],
    labels: Option<[u16; 4]>,
) {
    let mut table = append_rows(directory, 0..8, 4).await;
    create_indexes(&mut table, &[("btree", "id")]).await;
    let commit = async |table: Dataset, operation| {
        let transaction = Transaction::new(table.version().version, operation, None);
        CommitBuilder::new(Arc::new(table)).execute(transaction).await.unwrap()
    };
    let table = commit(table, Operation::ReserveFragments { num_fragments: 2 }).await;
    let params =
        WriteParams { max_rows_per_file: 2, mode: WriteMode::Append, ..Default::default() };
    let insert = InsertBuilder::new(Arc::new(table.clone())).with_params(&params);
    let appended =
        insert.execute_uncommitted(vec![build_rows(written.concat().into_iter())]).await.unwrap();
    let Operation::Append { fragments: mut new_fragments } = appended.operation else { panic!() };
    (new_fragments[0].id, new_fragments[1].id) = (2, 3);
    let mapping = if let Some(labels) = labels {
        let map_id = "00000000-0000-4000-8000-000000000001";
        let path = table.data_dir().parent().unwrap().join("_fri").join(map_id);
        let cache = Arc::new(lance::cache::LanceCache::no_cache());
        let store = LanceIndexStore::new(table.object_store(None).await.unwrap(), path, cache);
        let file = store.new_index_file(MAPPING_FILE, RowMapWriter::schema()).await.unwrap();
        let mut map =
            RowMapWriter::try_new(file, vec![SourceRows { physical_rows: 4, deleted: None }], 2)
                .unwrap();
        map.append_labels(&labels).await.unwrap();
        let map_size_bytes = map.finish().await.unwrap().0.size_bytes;
        pb::transition::Mapping::StablePartition(pb::StablePartition {
            map_id: map_id.into(),
            map_size_bytes,
            base_id: None,
        })
    } else {
        let mut changed_row_addrs = Vec::new();
        roaring::RoaringTreemap::from_iter(0..4).serialize_into(&mut changed_row_addrs).unwrap();
        pb::transition::Mapping::OrderedCompaction(pb::OrderedCompaction { changed_row_addrs })
    };
    let digest = |id, physical_rows| pb::FragmentDigest { id, physical_rows, num_deleted_rows: 0 };
    let (sources, destinations) = (vec![digest(0, 4)], vec![digest(2, 2), digest(3, 2)]);
    let transition = pb::Transition { sources, destinations, mapping: Some(mapping) };
    let frag_reuse_index =
        Some(frag_reuse_entry_appending(&table, vec![transition]).await.unwrap());
    let groups =
        vec![RewriteGroup { old_fragments: table.fragments()[..1].to_vec(), new_fragments }];
    commit(table, Operation::Rewrite { groups, rewritten_indices: Vec::new(), frag_reuse_index })
        .await;
}

#[test]
fn tagged_histories_are_audited_and_traced() {
    let (in_order, interleaved) = ([[0, 1], [2, 3]], [[0, 2], [1, 3]]);
    for (written, labels, status, second_row) in [
        (in_order, None, 0, "(2, 1)"),
        (interleaved, None, 1, "(2, 1)"),
        (interleaved, Some([0, 1, 0, 1]), 0, "(3, 0)"),
        (in_order, Some([0, 1, 0, 1]), 1, "(3, 0)"),
    ] {
        let directory = tempdir().unwrap();
        block_on(commit_manual_rewrite(&directory, written, labels));
        let report = run_audit(directory.path(), status);
        assert_eq!(
            (&report["history"]["tagged"], &report["history"]["flaw"]),
            (&json!(true), &Value::Null)
        );
        let swapped = if status == 1 { json!(2) } else { Value::Null };
        assert_eq!(
            project_indexes(&report, &["rows_compared", "lost", "wrong"]),
            json!([[8, swapped, swapped]])
        );
        assert!(
            run_command(&["trace", "0:1"], directory.path(), b"")
                .1
                .contains(&format!("result: {second_row}"))
        );
    }
}

#[test]
fn a_history_that_contradicts_its_table_is_corrupt() {
    let table = copy_fixture("tiny_chain.lance");
    // The last compaction's new fragment, 10, is renamed to one that the first compaction reads.
    let (path, mut manifest) = read_files(&table.path().join("_versions")).swap_remove(0);
    let mut matches =
        manifest.windows(5).enumerate().filter(|(_, field)| field == b"\x1a\x04\x08\x0a\x10");
    let last = matches.next_back().unwrap().0;
    manifest[last + 3] = 1;
    fs::write(table.path().join("_versions").join(path), manifest).unwrap();
    assert!(run_audit(table.path(), 1)["history"]["flaw"].is_string());
}

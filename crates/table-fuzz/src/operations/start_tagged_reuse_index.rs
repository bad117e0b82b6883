//! Starts a tagged (version 1) fragment reuse index. No compaction option does that, so this commits
//! a manual `Rewrite` that only gives one fragment a new id.

use engine::address::FragmentId;
use prost::Message;
use roaring::RoaringTreemap;

use super::{compaction::is_untranslatable, prelude::*};

/// It exceeds the number of fragment ids that the pending plans of a case reserve.
const FRAGMENT_ID_GAP: u32 = 1000;

const RENUMBER_FRAGMENT: &str = "\
def renumber_fragment(ds, old_id, new_id, details):
    old = ds.get_fragment(old_id).metadata
    group = LanceOperation.RewriteGroup([old], [dataclasses.replace(old, id=new_id)])
    details = (\"/lance.table.FragmentReuseIndexDetails\", details)
    index = lance.Index(str(uuid.uuid4()), \"__lance_frag_reuse\", [], ds.version, [old_id, new_id], 1, index_details=details)
    return LanceDataset.commit(ds, LanceOperation.Rewrite([group], [], index), read_version=ds.version)";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StartTaggedReuseIndex {}

// pylance takes the index only as protobuf, and this crate links no Lance crate. These messages have
// the fields in use.
#[derive(Message)]
struct DetailsMessage {
    #[prost(message, required, tag = 1)]
    inline: ContentMessage,
}

#[derive(Message)]
struct ContentMessage {
    #[prost(message, required, tag = 2)]
    transition: TransitionMessage,
}

#[derive(Message)]
struct TransitionMessage {
    #[prost(message, required, tag = 1)]
    source: DigestMessage,
    #[prost(message, required, tag = 2)]
    destination: DigestMessage,
    #[prost(message, required, tag = 3)]
    mapping: OrderedCompactionMessage,
}

#[derive(Message)]
struct DigestMessage {
    #[prost(uint32, tag = 1)]
    id: u32,
    #[prost(uint32, tag = 2)]
    physical_rows: u32,
}

#[derive(Message)]
struct OrderedCompactionMessage {
    #[prost(bytes, tag = 1)]
    changed_row_addrs: Vec<u8>,
}

/// Encodes an index in which every row of `old` has moved to the fragment `new_id`.
fn encode_details(old: &Fragment, new_id: u32) -> Vec<u8> {
    let addresses = RoaringTreemap::from_iter(
        (0..old.physical_rows).map(|offset| FragmentId(old.id).at(offset).0),
    );
    let mut changed_row_addrs = Vec::new();
    addresses.serialize_into(&mut changed_row_addrs).expect("writing to a Vec cannot fail");
    let transition = TransitionMessage {
        source: DigestMessage { id: old.id, physical_rows: old.physical_rows },
        destination: DigestMessage { id: new_id, physical_rows: old.physical_rows },
        mapping: OrderedCompactionMessage { changed_row_addrs },
    };
    DetailsMessage { inline: ContentMessage { transition } }.encode_to_vec()
}

/// Finds the last fragment without deleted rows.
fn find_source(snapshot: &Snapshot) -> Applicable<&Fragment> {
    let live_counts = snapshot.rows.values().counts_by(TableRow::get_fragment);
    let is_intact = |fragment: &&Fragment| {
        live_counts.get(&fragment.id) == Some(&(fragment.physical_rows as usize))
    };
    snapshot.layout.fragments.iter().rfind(is_intact).ok_or(SkipReason::RowsMissing)
}

fn get_new_id(snapshot: &Snapshot) -> u32 {
    snapshot.layout.fragments.iter().map(|fragment| fragment.id).max().unwrap_or(0)
        + FRAGMENT_ID_GAP
}

impl Definition for StartTaggedReuseIndex {
    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::ROWS
    }

    fn list_events(&self) -> Vec<Event> {
        vec![Event::TaggedReuseIndex]
    }

    fn list_required_capabilities(&self) -> Vec<Capability> {
        vec![Capability::TaggedReuseIndex]
    }

    fn predict(&self, _: &mut Snapshot, View { latest, .. }: View) -> Applicable {
        let has_reuse_index =
            latest.has_had(Event::DeferredCompaction) || latest.has_had(Event::TaggedReuseIndex);
        skip_if(latest.table.stable_row_ids || has_reuse_index, SkipReason::ReuseIndexNotApplicable)
    }
}

impl Write for StartTaggedReuseIndex {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        skip_if(context.is_handle_stale(), SkipReason::HandleStale)?;
        skip_if(context.session.has_tagged_reuse_index, SkipReason::ReuseIndexNotApplicable)?;
        skip_if(context.snapshot.has_had(Event::Overlay), SkipReason::FragmentHasOverlay)?;
        let (old, new_id) = (find_source(context.snapshot)?, get_new_id(context.snapshot));
        let call = Call::function("renumber_fragment", RENUMBER_FRAGMENT)
            .with_argument(context.get_handle())
            .with_argument(old.id)
            .with_argument(new_id)
            .with_argument(Value::Bytes(encode_details(old, new_id)));
        Ok(vec![Statement::Assign(Variable::Handle(context.get_handle()), call)])
    }

    fn update_session(&self, completion: CompletedWrite) {
        completion.session.has_tagged_reuse_index = true;
    }

    fn get_coverage_rule(
        &self,
        transition: &Transition,
        state: &IndexState,
        rows: UncoveredRows,
    ) -> CoverageRule {
        if is_untranslatable(transition, state, rows) {
            CoverageRule::Optional
        } else {
            CoverageRule::Preserved
        }
    }

    fn check_postcondition(
        &self,
        Transition { handle, observed, .. }: &Transition,
    ) -> OracleResult {
        let new_id = get_new_id(handle);
        if observed.layout.has_fragment(new_id) {
            return Ok(());
        }
        Err(Violation::from_fragments(
            Symptom::NoEffect,
            observed,
            Expected::Including(to_row(new_id)),
        ))
    }
}

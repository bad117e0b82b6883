//! `id_cost`: lookups cost about the same whether fragment ids are few, dense, strided or sparse.
//!
//! A poor hash returns correct results slowly, so only a time measurement detects it.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use arbitrary::Arbitrary;
use engine::{
    case::Case,
    check::{CheckResult, CheckRun, expect_ok},
    edit::{Edit, edit},
    explanation::Explanation,
    finding::{Finding, Property},
    validation::ValidationError,
};
use rand::{SeedableRng, seq::SliceRandom};
use serde::{Deserialize, Serialize};

use crate::{
    history::{
        Address, Form, FragmentId,
        recipe::{Random, decode},
    },
    subject::{Build, GroupInput, Input, Subject, Subjects},
};

/// An array and a good hash map differ by a factor of up to about 4, a map with one bucket by over 30.
const MAX_COST_RATIO: u32 = 10;
/// System load only adds time, so the fastest round is the true cost. A slow distribution gets up to
/// this many rounds before it is reported.
const MAX_ROUNDS: usize = 100;
const MIN_FRAGMENT_COUNT: u32 = 1 << 10;
const MAX_FRAGMENT_COUNT: u32 = 1 << 14;
/// The widest stride at which [`MAX_FRAGMENT_COUNT`] ids fit in 32 bits.
const MAX_STRIDE_BITS: u32 = 18;
/// The number of fragments that are looked up, small enough to stay in the CPU cache.
const LOOKUP_COUNT: usize = 256;
const DISTRIBUTION_COUNT: usize = 4;
/// Odd, so that distinct numbers map to distinct sparse ids.
const SPARSE_MULTIPLIER: u32 = 0x2545_f491;

/// A case of the target `id_cost`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IdCostCase {
    form: Form,
    #[serde(rename = "fragments")]
    fragment_count: u32,
    /// The strided ids are multiples of 2 to this power.
    stride_bits: u32,
}

#[derive(Arbitrary)]
struct IdCostRecipe {
    form: Form,
    fragment_count: u16,
    stride_bits: u8,
}

/// A remap over one distribution of fragment ids.
struct TimedRemap {
    distribution: &'static str,
    remap: Box<dyn Subject>,
    addresses: Vec<Address>,
    min_duration: Duration,
}

impl TimedRemap {
    fn time_round(&mut self) {
        let start = Instant::now();
        for &address in &self.addresses {
            black_box(self.remap.get(address));
        }
        self.min_duration = self.min_duration.min(start.elapsed());
    }
}

impl IdCostCase {
    /// Returns the name and the shuffled fragment ids of each distribution.
    fn generate_distributions(&self) -> [(&'static str, Vec<u32>); DISTRIBUTION_COUNT] {
        let mut numbers = Vec::from_iter(0..self.fragment_count);
        numbers.shuffle(&mut Random::seed_from_u64(0));
        let ids = |id: &dyn Fn(u32) -> u32| numbers.iter().copied().map(id).collect();
        let sparse = |number: u32| number.wrapping_mul(SPARSE_MULTIPLIER).rotate_left(13);
        [
            ("few", (0..LOOKUP_COUNT as u32).collect()),
            ("dense", ids(&|number| number)),
            ("strided", ids(&|number| number << self.stride_bits)),
            ("sparse", ids(&sparse)),
        ]
    }

    fn compare_costs(&self, build: Build) -> CheckResult {
        let mut remaps = Vec::new();
        for (distribution, ids) in self.generate_distributions() {
            let addresses = Vec::from_iter(ids.iter().map(|&id| FragmentId(id).at(0)));
            let group = [GroupInput {
                survivors: addresses.iter().map(|address| address.0).collect(),
                old: ids.iter().map(|&id| (id, 1)).collect(),
                new: vec![(u32::MAX - 1, ids.len() as u32)],
            }];
            let entries = Vec::from_iter(addresses.iter().map(|address| (address.0, None)));
            let input = match self.form {
                Form::Compact => Input::Compact(&group),
                Form::CompactWithLayout => Input::CompactWithLayout(&group),
                Form::Direct => Input::Direct(&entries),
            };
            remaps.push(TimedRemap {
                distribution,
                remap: expect_ok(build(&input))?,
                addresses: addresses[ids.len() - LOOKUP_COUNT..].to_vec(),
                min_duration: Duration::MAX,
            });
        }
        for _ in 0..MAX_ROUNDS {
            remaps.iter_mut().for_each(TimedRemap::time_round);
            remaps.sort_by_key(|remap| remap.min_duration);
            if remaps[DISTRIBUTION_COUNT - 1].min_duration
                <= remaps[0].min_duration * MAX_COST_RATIO
            {
                return Ok(());
            }
        }
        let (fastest, slowest) = (&remaps[0], &remaps[DISTRIBUTION_COUNT - 1]);
        let ratio = slowest.min_duration.div_duration_f64(fastest.min_duration);
        let expected =
            format!("at most {MAX_COST_RATIO} times the cost with {} ids", fastest.distribution);
        let got = format!("{ratio:.0} times that with {} ids", slowest.distribution);
        Err(Finding::new(Property::EvenCost, expected, got)
            .with_symptom(format!("slow with {} ids", slowest.distribution)))
    }
}

impl Case for IdCostCase {
    const TARGET: &'static str = "id_cost";
    const TIMED: bool = true;

    fn features() -> Vec<&'static str> {
        [Form::Compact, Form::CompactWithLayout, Form::Direct].map(Form::name).into()
    }

    fn generate(bytes: &[u8]) -> Self {
        let (IdCostRecipe { form, fragment_count, stride_bits }, _) = decode(bytes);
        Self {
            form,
            fragment_count: MAX_FRAGMENT_COUNT
                - u32::from(fragment_count) % (MAX_FRAGMENT_COUNT / 2),
            // Half of the cases use one of the four widest strides, which break the most hashes.
            stride_bits: MAX_STRIDE_BITS
                - u32::from(stride_bits) % if stride_bits < 128 { 4 } else { MAX_STRIDE_BITS },
        }
    }

    fn validate(&self) -> Result<(), ValidationError> {
        if !(MIN_FRAGMENT_COUNT..=MAX_FRAGMENT_COUNT).contains(&self.fragment_count)
            || self.stride_bits > (self.fragment_count - 1).leading_zeros()
        {
            return Err(ValidationError::new(
                "fragments",
                "expected 1024 to 16384 fragments, whose strided ids fit in 32 bits",
            ));
        }
        Ok(())
    }

    fn check(&self, check_run: &mut CheckRun) {
        for (name, build) in check_run.get_resource::<Subjects>().iter() {
            check_run.call_subject(name, &[], |_| self.compare_costs(build));
        }
        check_run.record_feature(self.form.name());
        check_run.verdict.addresses = (DISTRIBUTION_COUNT * LOOKUP_COUNT) as u64;
    }

    /// Edits towards the largest case, because a smaller one would only be closer to the threshold.
    fn edits(&self, _: &Finding) -> Vec<Edit<Self>> {
        vec![
            edit(|case: &mut Self| case.form = Form::CompactWithLayout),
            edit(|case: &mut Self| {
                (case.fragment_count, case.stride_bits) = (MAX_FRAGMENT_COUNT, MAX_STRIDE_BITS)
            }),
        ]
    }

    fn explain_finding(&self, _: &Finding) -> Explanation {
        let trace = vec![format!(
            "{} fragments of one row; strided ids are 2^{} apart",
            self.fragment_count, self.stride_bits
        )];
        Explanation { trace, ..Explanation::default() }
    }

    fn reproducer(&self, _: &Finding) -> String {
        let Self { form, fragment_count, stride_bits } = self;
        let remap = match form {
            Form::Direct => "RowAddrRemap::direct(rows.iter().map(|row| (row, None)).collect())",
            _ => {
                "RowAddrRemap::compact([GroupInput { rewritten_old_row_addrs: rows.clone(), old_frag_ids, new_frags }]).unwrap()"
            }
        };
        format!(
            "use lance_core::utils::row_addr_remap::*;
let measure_cost = |count: u32, get_id: fn(u32) -> u32| {{
    let (old_frag_ids, new_frags) = (Vec::from_iter((0..count).map(get_id)), vec![(u32::MAX - 1, count)]);
    let addresses = Vec::from_iter(old_frag_ids.iter().map(|&id| u64::from(id) << 32));
    let rows = roaring::RoaringTreemap::from_iter(&addresses);
    let remap = {remap};
    let time_round = |_| {{
        let start = std::time::Instant::now();
        addresses.iter().rev().take({LOOKUP_COUNT}).for_each(|&address| _ = std::hint::black_box(remap.get(address)));
        start.elapsed()
    }};
    (0..{MAX_ROUNDS}).map(time_round).min().unwrap()
}};
let costs = [
    measure_cost({LOOKUP_COUNT}, |n| n),
    measure_cost({fragment_count}, |n| n),
    measure_cost({fragment_count}, |n| n << {stride_bits}),
    measure_cost({fragment_count}, |n| n.wrapping_mul({SPARSE_MULTIPLIER:#x}).rotate_left(13)),
];
let min_cost = *costs.iter().min().unwrap();
assert!(costs.iter().all(|&cost| cost <= min_cost * {MAX_COST_RATIO}), \"few, dense, strided, sparse: {{costs:?}}\");
"
        )
    }
}

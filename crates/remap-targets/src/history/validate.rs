//! The validity rules and size limits of a history.

use itertools::Itertools;

use engine::validation::{ValidationError, check_limit};

use super::{Group, History, OldFragment, Version};

const MAX_VERSIONS: u64 = 1 << 17;
const MAX_GROUPS: u64 = 1 << 18;
const MAX_FRAGMENTS: u64 = 1 << 19;
const MAX_MAP_ENTRIES: u64 = 1 << 20;
const MAX_RUNS: u64 = 1 << 20;
const MAX_CONTAINERS: u64 = 1 << 20;
const MAX_UNCOMPRESSED_ROWS: u64 = 1 << 26;

impl History {
    /// Checks that every constructor must accept this history. Errors name the field `versions`.
    pub fn validate(&self) -> Result<(), ValidationError> {
        for (index, version) in self.0.iter().enumerate() {
            let checked = match version {
                Version::Rewrite { groups, .. } => {
                    Group::validate_all(groups).map_err(|error| error.within("rewrite"))
                }
                Version::Remove(_) => Ok(()),
                Version::Map(entries) => {
                    match entries.iter().map(|entry| entry.0).duplicates().next() {
                        Some(address) => {
                            Err(ValidationError::new("map", format!("{address} has two entries")))
                        }
                        None => Ok(()),
                    }
                }
            };
            checked.map_err(|error| error.within(format_args!("versions[{index}]")))?;
        }
        let entries = self.0.iter().map(|version| version.entries().len() as u64);
        check_limit("versions", self.0.len() as u64, "versions", MAX_VERSIONS)?;
        check_limit("versions", entries.sum(), "map entries", MAX_MAP_ENTRIES)?;
        let removed_count = self.removed_fragments().count() as u64;
        check_limit("versions", removed_count, "removed fragments", MAX_FRAGMENTS)?;
        check_size_limits("versions", self.groups())
    }
}

impl Group {
    /// Checks that every constructor must accept `groups` as one version.
    pub fn validate_all(groups: &[Group]) -> Result<(), ValidationError> {
        check_size_limits("groups", groups.iter())?;
        let mut read = rustc_hash::FxHashSet::default();
        for (index, group) in groups.iter().enumerate() {
            for (old_index, old) in group.old.iter().enumerate() {
                let error = |problem| {
                    ValidationError::new(format!("groups[{index}].old[{old_index}]"), problem)
                };
                let (id, rows, end) = (old.id, old.rows, old.survivors.end());
                if !read.insert(id) {
                    return Err(error(format!("fragment {id} is read twice in one version")));
                }
                if end > rows {
                    let last = end - 1;
                    return Err(error(format!("offset {last} survives, of only {rows} rows")));
                }
            }
            let (surviving, written) = (group.surviving_rows(), group.written_rows());
            if surviving != written {
                let problem =
                    format!("{surviving} rows survive, but the new fragments hold {written}");
                return Err(ValidationError::new(format!("groups[{index}]"), problem));
            }
        }
        Ok(())
    }
}

fn check_size_limits<'a>(
    field: &str,
    groups: impl Iterator<Item = &'a Group> + Clone,
) -> Result<(), ValidationError> {
    let total = |count: fn(&OldFragment) -> u32| -> u64 {
        let old = groups.clone().flat_map(|group| &group.old);
        old.map(|old| u64::from(count(old))).sum()
    };
    let fragments = groups.clone().map(|group| (group.old.len() + group.new.len()) as u64);
    let runs = total(|old| old.survivors.runs().len() as u32);
    let containers = total(|old| old.survivors.containers());
    let uncompressed = total(|old| if old.run_compressed { 0 } else { old.survivors.len() });
    check_limit(field, groups.clone().count() as u64, "groups", MAX_GROUPS)?;
    check_limit(field, fragments.sum(), "fragments", MAX_FRAGMENTS)?;
    check_limit(field, runs, "runs of survivors", MAX_RUNS)?;
    check_limit(field, containers, "Roaring containers", MAX_CONTAINERS)?;
    check_limit(field, uncompressed, "survivors without `run_compressed`", MAX_UNCOMPRESSED_ROWS)
}

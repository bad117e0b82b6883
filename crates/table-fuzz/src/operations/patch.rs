//! Low-level commits that change cells and leave the rows at their addresses.

use std::ops::Range;

use super::{indexing::get_in_place_coverage_rule, prelude::*, update::Update};

pub const REPLACE_FILE_ACTION: &str = "replace_file";

/// The gate in Lance's `frag_reuse/gate.rs` lists the operations that a tagged index does not support.
const OVERLAY_UNSUPPORTED: ErrorRule = ErrorRule::with_message(
    "Tagged FRI history maintenance is not implemented",
    Releases::Since(14),
);

const UPDATE_COLUMNS: &str = "\
def update_columns(ds, fragment_id, rows, **options):
    fragment, fields, *offsets = ds.get_fragment(fragment_id).update_columns(rows, \"id\", **options)
    extra = dict(updated_fragment_offsets={fragment_id: offsets[0]}) if offsets else {}
    operation = LanceOperation.Update(updated_fragments=[fragment], fields_modified=fields, update_mode=\"rewrite_columns\", **extra)
    return LanceDataset.commit(ds, operation, read_version=ds.version)";

const REPLACE_FILE: &str = "\
def replace_file(ds, fragment_id, rows):
    group = LanceOperation.DataReplacementGroup(fragment_id, write_fragments(rows, ds, mode=\"append\")[0].files[0])
    return LanceDataset.commit(ds, LanceOperation.DataReplacement([group]), read_version=ds.version)";

const COMMIT_OVERLAY: &str = "\
def commit_overlay(ds, fragment_id, rows, offsets):
    file = LanceOperation.DataOverlayFile(write_fragments(rows, ds, mode=\"append\")[0].files[0], offsets)
    operation = LanceOperation.DataOverlay([LanceOperation.DataOverlayGroup(fragment_id, [file])])
    return LanceDataset.commit(ds, operation, read_version=ds.version)";

/// For each data file, it returns the top-level column of each field, or `None` for a dropped one.
const LIST_FILE_COLUMNS: &str = "\
def list_file_columns(ds, fragment_id):
    names = {field.id(): column.name() for column in ds.lance_schema.fields() for field in [column, *column.children()]}
    return [[names.get(field) for field in file.fields] for file in ds.get_fragment(fragment_id).data_files()]";

/// It changes those of `ids` that are in the same fragment as the first.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    pub method: PatchMethod,
    pub ids: Range<Key>,
    pub columns: Vec<String>,
    pub class: Class,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PatchMethod {
    UpdateColumns,
    ReplaceFile,
    Overlay,
}

fn generate_patch(generator: &mut Generator, method: PatchMethod) -> Applicable {
    let added = generator.get_added_column();
    let prefers_added = method == PatchMethod::ReplaceFile && generator.choices.draw_bool(Half);
    let first = match added.clone().filter(|_| prefers_added) {
        Some(column) => column,
        None => generator.choose_column(|_| true)?,
    };
    // An added column shares its data file with no other.
    let columns = if Some(&first) == added.as_ref() {
        vec![first]
    } else {
        generator.extend_columns(first, |_| true)
    };
    let patch = Patch {
        method,
        ids: generator.generate_keys(),
        columns,
        class: generator.generate_class(),
    };
    generator.push(patch)
}

impl Patch {
    fn find_fragment(&self, handle: &Snapshot) -> Applicable<u32> {
        let (_, first) =
            handle.rows.range(self.ids.clone()).next().ok_or(SkipReason::RowsMissing)?;
        Ok(first.get_fragment())
    }

    /// Lists the keys of the changed rows in address order.
    fn list_keys(&self, handle: &Snapshot) -> Applicable<Vec<Key>> {
        let fragment = self.find_fragment(handle)?;
        let rows =
            handle.rows.range(self.ids.clone()).filter(|(_, row)| row.get_fragment() == fragment);
        Ok(rows.sorted_by_key(|(_, row)| row.system_values.address).map(|(&key, _)| key).collect())
    }

    /// Lists the columns of the data file that a replacement rewrites, given the prerequisite's rows.
    fn list_file_columns<'a>(
        &self,
        handle: &'a Snapshot,
        files: &[Vec<Value>],
    ) -> Applicable<Vec<&'a Column>> {
        let patched = handle.get_columns(&self.columns)?;
        let has_patched = |file: &&Vec<Value>| {
            patched.iter().all(|column| file.contains(&column.field.name.as_str().into()))
        };
        let file = files.iter().find(has_patched).ok_or(SkipReason::DataFileMissing)?;
        let find_column = |name: &Value| {
            handle.columns.iter().find(|column| Some(&*column.field.name) == name.as_text())
        };
        file.iter()
            .dedup()
            .map(find_column)
            .collect::<Option<_>>()
            .ok_or(SkipReason::DataFileMissing)
    }
}

/// Lance writes a detached data file only if the columns that it lacks are nullable.
fn require_writable(handle: &Snapshot, columns: &[&Column]) -> Applicable {
    let is_omitted_required = |column| !columns.contains(&column) && column.field.not_null;
    skip_if(handle.columns.iter().any(is_omitted_required), SkipReason::NullNotStorable)
}

/// Lists a key for each physical row of `fragment`. A deleted row gets `filler`.
fn list_physical_keys(handle: &Snapshot, fragment: u32, filler: Key) -> Applicable<Vec<Key>> {
    let physical_rows =
        handle.layout.get_fragment(fragment).ok_or(SkipReason::RowsMissing)?.physical_rows;
    let mut keys = vec![filler; physical_rows as usize];
    for (&key, row) in handle.rows.iter().filter(|(_, row)| row.get_fragment() == fragment) {
        *keys
            .get_mut(row.system_values.get_offset_in_fragment() as usize)
            .ok_or(SkipReason::RowsMissing)? = key;
    }
    Ok(keys)
}

impl Definition for Patch {
    fn list_actions() -> Vec<Action> {
        vec![
            Action::new("update_columns", |generator| {
                generate_patch(generator, PatchMethod::UpdateColumns)
            })
            .with_frequency(&[General, Concurrency, Maintenance], Half, 3),
            Action::new(REPLACE_FILE_ACTION, |generator| {
                generate_patch(generator, PatchMethod::ReplaceFile)
            })
            .with_frequency(&[General, Concurrency], Half, 3)
            .with_frequency(&[Maintenance], Half, 2),
            Action::new("overlay", |generator| generate_patch(generator, PatchMethod::Overlay))
                .with_frequency(&[General, Concurrency, Maintenance], Half, 3)
                .with_frequency(&[Compaction], Quarter, 2),
        ]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::from_columns(&self.columns)
    }

    fn get_arguments(&self) -> Arguments<'_> {
        Arguments { keys: Some(&self.ids), ..Default::default() }
    }

    fn get_arguments_mut(&mut self) -> ArgumentsMut<'_> {
        ArgumentsMut {
            keys: Some(&mut self.ids),
            columns: Some(&mut self.columns),
            ..Default::default()
        }
    }

    fn validate(&self, _: &Declarations) -> Validation {
        require_rule(!self.columns.is_empty(), "`columns` must not be empty")?;
        validate_class(self.class)
    }

    fn shrink(&self, context: &ShrinkContext) -> Vec<Operation> {
        let update =
            Update::from_keys(self.ids.clone(), &self.columns, self.class, &context.fields);
        let simplest = Self { method: PatchMethod::UpdateColumns, ..self.clone() };
        update.map(Operation::from).into_iter().chain([simplest.into()]).collect()
    }

    fn list_events(&self) -> Vec<Event> {
        match self.method {
            PatchMethod::UpdateColumns => vec![Event::UpdateColumns, Event::InPlaceRewrite],
            PatchMethod::ReplaceFile => vec![Event::DataReplacement, Event::InPlaceRewrite],
            PatchMethod::Overlay => vec![Event::Overlay],
        }
    }

    fn list_required_capabilities(&self) -> Vec<Capability> {
        Vec::from_iter((self.method == PatchMethod::Overlay).then_some(Capability::Overlays))
    }

    fn predict(&self, next: &mut Snapshot, View { handle, latest, .. }: View) -> Applicable {
        let (fragment, columns) = (self.find_fragment(handle)?, handle.get_columns(&self.columns)?);
        let replaces_file = self.method == PatchMethod::ReplaceFile;
        for row in
            next.rows.values_mut().filter(|row| replaces_file && row.get_fragment() == fragment)
        {
            row.change = RowChange::Rewritten;
        }
        for (key, column) in self.list_keys(handle)?.into_iter().cartesian_product(columns) {
            // `check_data_replacement_txn` treats a concurrent overlay as newer than the replacement.
            let is_overlaid = latest.list_ancestors_since(handle.time).any(|concurrent| {
                concurrent.has_event(Event::Overlay)
                    && concurrent.written_columns.contains(&column.declared_name)
                    && concurrent.rows.get(&key).is_some_and(|row| row.change == RowChange::Updated)
            });
            if !(replaces_file && is_overlaid) {
                next.update_row(key, &[column], FillPattern::Constant(self.class), handle);
            }
        }
        Ok(())
    }
}

impl Write for Patch {
    fn get_prerequisite(&self, handle: &Snapshot) -> Option<Read> {
        let fragment =
            self.find_fragment(handle).ok().filter(|_| self.method == PatchMethod::ReplaceFile)?;
        let call = Call::function("list_file_columns", LIST_FILE_COLUMNS)
            .with_argument(Handle::Reader)
            .with_argument(fragment);
        Some(Read { call, shape: ResultShape::Tuples })
    }

    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let StepContext { snapshot, isolated_result, .. } = context;
        let (fragment, keys) = (self.find_fragment(snapshot)?, self.list_keys(snapshot)?);
        let mut columns = snapshot.get_columns(&self.columns)?;
        let call_function = |name, definition, columns: &[&Column], keys: &[Key]| {
            let batch = isolated_result.copy_batch(columns, keys.iter().copied());
            Call::function(name, definition)
                .with_argument(context.get_handle())
                .with_argument(fragment)
                .with_argument(batch)
        };
        let call = match self.method {
            PatchMethod::UpdateColumns => {
                columns.insert(0, snapshot.get_column(KEY)?);
                call_function("update_columns", UPDATE_COLUMNS, &columns, &keys).with_flag(
                    "with_offsets",
                    context.capabilities.contains(&Capability::UpdatedOffsets),
                )
            }
            PatchMethod::ReplaceFile => {
                let columns = self.list_file_columns(snapshot, context.prerequisite)?;
                require_writable(snapshot, &columns)?;
                call_function(
                    "replace_file",
                    REPLACE_FILE,
                    &columns,
                    &list_physical_keys(snapshot, fragment, keys[0])?,
                )
            }
            PatchMethod::Overlay => {
                require_writable(snapshot, &columns)?;
                let offsets = keys
                    .iter()
                    .map(|key| snapshot.rows[key].system_values.get_offset_in_fragment());
                call_function("commit_overlay", COMMIT_OVERLAY, &columns, &keys)
                    .with_argument(offsets.collect_vec())
            }
        };
        Ok(vec![Statement::Assign(Variable::Handle(context.get_handle()), call)])
    }

    fn list_allowed_errors(&self, context: &StepContext) -> Vec<ErrorRule> {
        let is_unsupported =
            self.method == PatchMethod::Overlay && context.session.has_tagged_reuse_index;
        Vec::from_iter(is_unsupported.then_some(OVERLAY_UNSUPPORTED))
    }

    fn get_coverage_rule(
        &self,
        transition: &Transition,
        state: &IndexState,
        rows: UncoveredRows,
    ) -> CoverageRule {
        let is_rewritten = match self.method {
            PatchMethod::UpdateColumns => self.columns.contains(&state.index.column),
            PatchMethod::ReplaceFile => {
                let columns = self
                    .list_file_columns(transition.handle, transition.prerequisite)
                    .unwrap_or_default();
                columns.iter().any(|column| column.declared_name == state.index.column)
            }
            PatchMethod::Overlay => false,
        };
        get_in_place_coverage_rule(transition, is_rewritten, rows)
    }

    fn check_postcondition(&self, transition: &Transition) -> OracleResult {
        super::write::require_new_version(transition)
    }
}

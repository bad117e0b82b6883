//! `merge_insert` on the key column.

use std::ops::Range;

use super::{
    append::{Append, AppendedColumns},
    delete::Delete,
    prelude::*,
    update::Update,
};

pub const PARTIAL_ACTION: &str = "partial_merge_insert";
const EVEN_KEY_CONDITION: &str = "target.id % 2 = 0";
const COUNT_KEYS: [&str; 3] = ["num_inserted_rows", "num_updated_rows", "num_deleted_rows"];
const WHEN_MATCHED_WEIGHTS: [(WhenMatched, usize); 5] = [
    (WhenMatched::Update, 12),
    (WhenMatched::UpdateEvenKeys, 2),
    (WhenMatched::Delete, 2),
    (WhenMatched::Keep, 1),
    (WhenMatched::Fail, 1),
];

/// This error is what `when_matched_fail` requests.
const ROW_MATCHED: ErrorRule = ErrorRule::with_message("found matching row", Releases::All);
/// An insert clause needs a value for every NOT NULL column, whether or not it inserts a row.
const REQUIRED_COLUMN_MISSING: ErrorRule =
    ErrorRule::with_message("non-nullable and not provided by the source", Releases::Since(7));
/// Earlier releases reject the inserted rows with the schema check of an append.
const INSERT_SCHEMA_MISMATCH: ErrorRule =
    ErrorRule::with_message("Append with different schema", Releases::Between(4, 6));
/// `select_write_sink` lists what an in-place write cannot do: insert, delete, or write blobs.
const IN_PLACE_IMPOSSIBLE: ErrorRule =
    ErrorRule::with_message("RewriteColumns cannot express", Releases::Since(11));
/// A delete clause is evaluated on the joined rows, for which Lance documents no system column.
const SYSTEM_COLUMN_UNAVAILABLE: ErrorRule =
    ErrorRule::with_message("No field named _row", Releases::All);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MergeInsert {
    pub ids: Range<Key>,
    pub fill: FillPattern,
    /// The source's columns after the key. If it is empty, the source has all columns.
    #[serde(default, skip_serializing_if = "is_default")]
    pub columns: Vec<String>,
    /// Whether the source's keys descend.
    #[serde(default, skip_serializing_if = "is_default")]
    pub descending: bool,
    pub when_matched: WhenMatched,
    /// Inserts the rows that only the source has.
    #[serde(default, skip_serializing_if = "is_default")]
    pub insert_unmatched: bool,
    /// Deletes the rows that only the table has and that this filter selects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub delete_unmatched: Option<Filter>,
    /// Does not use an index on the key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unindexed: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub write_mode: Option<WriteMode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WhenMatched {
    Update,
    UpdateEvenKeys,
    Delete,
    Keep,
    Fail,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WriteMode {
    RewriteRows,
    RewriteColumns,
}

fn generate_merge_insert(generator: &mut Generator, is_partial: bool) -> Applicable {
    let first_column = is_partial.then(|| generator.choose_column(|_| true)).transpose()?;
    let (ids, option_probability) =
        (generator.generate_keys(), generator.config.option_probability);
    generator.next_key = generator.next_key.max(ids.end);
    generator.has_compaction_work |= !is_partial;
    let mut merge = MergeInsert {
        ids,
        fill: generator.generate_fill(),
        columns: first_column.map_or(Vec::new(), |first| generator.extend_columns(first, |_| true)),
        descending: generator.choices.draw_bool(Quarter),
        when_matched: WhenMatched::Update,
        insert_unmatched: false,
        delete_unmatched: None,
        unindexed: generator.choices.draw_bool(Low),
        write_mode: None,
    };
    // Most partial merges only update, since only those can write in place.
    if !is_partial || generator.choices.draw_bool(option_probability) {
        merge.when_matched = generator.choices.choose_weighted(&WHEN_MATCHED_WEIGHTS);
        merge.insert_unmatched = generator.choices.draw_bool(Half) || !merge.changes_matched_rows();
        merge.delete_unmatched = generator
            .choices
            .draw_bool(Low)
            .then(|| generator.generate_filter_without_system_columns());
    }
    if is_partial && generator.choices.draw_bool(option_probability) {
        let is_in_place = merge.is_update_only() && generator.choices.draw_bool(Half);
        merge.write_mode =
            Some(if is_in_place { WriteMode::RewriteColumns } else { WriteMode::RewriteRows });
    }
    generator.push(merge)
}

impl MergeInsert {
    fn list_source_columns<'a>(&self, handle: &'a Snapshot) -> Applicable<Vec<&'a Column>> {
        if self.columns.is_empty() {
            return Ok(handle.columns.iter().collect());
        }
        Ok([vec![handle.get_column(KEY)?], handle.get_columns(&self.columns)?].concat())
    }

    fn changes_matched_rows(&self) -> bool {
        !matches!(self.when_matched, WhenMatched::Keep | WhenMatched::Fail)
    }

    fn is_update_only(&self) -> bool {
        matches!(self.when_matched, WhenMatched::Update | WhenMatched::UpdateEvenKeys)
            && !self.insert_unmatched
            && self.delete_unmatched.is_none()
    }

    /// Whether `when_matched_fail` applies to a row of `snapshot`.
    fn has_failing_match(&self, snapshot: &Snapshot) -> bool {
        self.when_matched == WhenMatched::Fail
            && snapshot.rows.range(self.ids.clone()).next().is_some()
    }
}

impl Definition for MergeInsert {
    fn list_actions() -> Vec<Action> {
        let actions = [
            Action::new("merge_insert", |generator| generate_merge_insert(generator, false))
                .with_frequency(&[Compaction], Quarter, 2),
            Action::new(PARTIAL_ACTION, |generator| generate_merge_insert(generator, true))
                .with_frequency(&[Compaction], Half, 2),
        ];
        let set_frequencies = |action: Action| {
            action.with_frequency(&[General, Concurrency], Half, 4).with_frequency(
                &[Maintenance],
                ThreeQuarters,
                4,
            )
        };
        actions.map(set_frequencies).into()
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::from_columns(&self.columns)
    }

    fn get_arguments(&self) -> Arguments<'_> {
        Arguments {
            keys: Some(&self.ids),
            filter: self.delete_unmatched.as_ref(),
            ..Default::default()
        }
    }

    fn get_arguments_mut(&mut self) -> ArgumentsMut<'_> {
        ArgumentsMut {
            keys: Some(&mut self.ids),
            filter: self.delete_unmatched.as_mut(),
            columns: Some(&mut self.columns),
            ..Default::default()
        }
    }

    fn validate(&self, _: &Declarations) -> Validation {
        let changes_rows =
            self.changes_matched_rows() || self.insert_unmatched || self.delete_unmatched.is_some();
        require_rule(changes_rows, "a merge needs a clause that changes rows")?;
        validate_fill(self.fill)
    }

    fn shrink(&self, context: &ShrinkContext) -> Vec<Operation> {
        let mut candidates = vec![Delete(Filter::from_keys(self.ids.clone())).into()];
        if let Some(column) =
            self.columns.first().or(context.fields.first().map(|field| &field.name))
        {
            let class = self.fill.get_class(self.ids.start, column);
            let update = Update::from_keys(
                self.ids.clone(),
                std::slice::from_ref(column),
                class,
                &context.fields,
            );
            candidates.extend(update.map(Operation::from));
        }
        let rows = NewRows {
            ids: self.ids.clone(),
            rows_per_fragment: self.ids.clone().count(),
            fill: self.fill,
        };
        candidates.push(Append { rows, columns: AppendedColumns::All }.into());
        let simpler = apply_each(
            self,
            &[
                |merge| merge.columns.clear(),
                |merge| merge.descending = false,
                |merge| merge.when_matched = WhenMatched::Update,
                |merge| merge.insert_unmatched = false,
                |merge| merge.delete_unmatched = None,
                |merge| merge.unindexed = false,
                |merge| merge.write_mode = None,
            ],
        );
        candidates.extend(simpler.into_iter().map(Operation::from));
        candidates
    }

    fn list_events(&self) -> Vec<Event> {
        let deletes = self.when_matched == WhenMatched::Delete || self.delete_unmatched.is_some();
        let mut events = vec![Event::MergeInsert];
        events.extend((!self.columns.is_empty()).then_some(Event::PartialMerge));
        events.extend(deletes.then_some(Event::MergeDelete));
        events
    }

    fn list_required_capabilities(&self) -> Vec<Capability> {
        Vec::from_iter(self.write_mode.map(|_| Capability::WriteMode))
    }

    fn remove_unsupported(&mut self, capabilities: &Capabilities) {
        self.write_mode.take_if(|_| !capabilities.contains(&Capability::WriteMode));
    }

    fn predict(&self, next: &mut Snapshot, View { handle, selection, .. }: View) -> Applicable {
        let columns = self.list_source_columns(handle)?;
        if self.has_failing_match(selection) {
            return Ok(());
        }
        if let Some(filter) = &self.delete_unmatched {
            let selected = selection.select_keys(&handle.resolve_filter(filter)?);
            next.rows.retain(|key, _| self.ids.contains(key) || !selected.contains(key));
        }
        for key in self.ids.clone() {
            if !selection.rows.contains_key(&key) {
                if self.insert_unmatched {
                    next.insert_row(key, &columns, self.fill, handle)?;
                }
                continue;
            }
            match self.when_matched {
                WhenMatched::Update => next.update_row(key, &columns, self.fill, handle),
                WhenMatched::UpdateEvenKeys if key % 2 == 0 => {
                    next.update_row(key, &columns, self.fill, handle)
                }
                WhenMatched::Delete => _ = next.rows.remove(&key),
                WhenMatched::UpdateEvenKeys | WhenMatched::Keep | WhenMatched::Fail => {}
            }
        }
        Ok(())
    }
}

impl Write for MergeInsert {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let columns = self.list_source_columns(context.snapshot)?;
        let mut source = context.snapshot.create_batch(&columns, self.ids.clone(), self.fill);
        if self.descending {
            source.rows.reverse();
        }
        let builder = Call::on(context.get_handle(), "merge_insert").with_argument(KEY);
        let mut builder = match self.when_matched {
            WhenMatched::Update => builder.chain("when_matched_update_all"),
            WhenMatched::UpdateEvenKeys => {
                builder.chain("when_matched_update_all").with_argument(EVEN_KEY_CONDITION)
            }
            WhenMatched::Delete => builder.chain("when_matched_delete"),
            WhenMatched::Fail => builder.chain("when_matched_fail"),
            WhenMatched::Keep => builder,
        };
        if self.insert_unmatched {
            builder = builder.chain("when_not_matched_insert_all");
        }
        if let Some(filter) = &self.delete_unmatched {
            builder = builder
                .chain("when_not_matched_by_source_delete")
                .with_argument(context.render_filter(filter)?);
        }
        if self.unindexed {
            builder = builder.chain("use_index").with_argument(false);
        }
        if let Some(mode) = self.write_mode {
            builder = builder.chain("write_mode").with_argument(mode.to_string());
        }
        Ok(vec![Statement::Return(
            builder.chain("execute").with_argument(source),
            ResultShape::Counts(&COUNT_KEYS),
        )])
    }

    /// Lance chooses whether to write in place. After a commit, the addresses show what it chose.
    fn list_state_events(&self, context: &StepContext) -> Vec<Event> {
        let uses_index = !self.unindexed && context.snapshot.is_indexed(KEY);
        let is_in_place =
            self.write_mode.map_or(uses_index, |mode| mode == WriteMode::RewriteColumns);
        let is_partial = (1..context.snapshot.columns.len() - 1).contains(&self.columns.len());
        Vec::from_iter((is_in_place && is_partial).then_some(Event::InPlaceRewrite))
    }

    fn list_allowed_errors(&self, context: &StepContext) -> Vec<ErrorRule> {
        let source = self.list_source_columns(context.snapshot).unwrap_or_default();
        let omitted =
            context.snapshot.columns.iter().filter(|column| !source.contains(column)).collect_vec();
        let mut rules = Vec::new();
        if self.has_failing_match(context.snapshot) || self.has_failing_match(context.latest) {
            rules.push(ROW_MATCHED);
        }
        if self.insert_unmatched && omitted.iter().any(|column| column.field.not_null) {
            rules.extend([REQUIRED_COLUMN_MISSING, INSERT_SCHEMA_MISMATCH]);
        }
        let has_blob = source.iter().any(|column| column.field.data_type == ColumnType::BLOB);
        let can_write_in_place = self.is_update_only() && !has_blob && !omitted.is_empty();
        if self.write_mode == Some(WriteMode::RewriteColumns) && !can_write_in_place {
            rules.push(IN_PLACE_IMPOSSIBLE);
        }
        if self.delete_unmatched.iter().any(|filter| !filter.list_system_columns().is_empty()) {
            rules.push(SYSTEM_COLUMN_UNAVAILABLE);
        }
        rules
    }

    fn must_fail(&self, context: &StepContext) -> bool {
        self.has_failing_match(context.snapshot) && self.has_failing_match(context.latest)
    }

    fn list_counts(&self, Transition { before, predicted, .. }: &Transition) -> Vec<Count> {
        let values = [
            predicted.count_changes(RowChange::Inserted),
            predicted.count_changes(RowChange::Updated),
            before.count_keys_not_in(predicted),
        ];
        COUNT_KEYS.into_iter().zip(values).map(|(key, value)| Count { key, value }).collect()
    }

    fn get_coverage_rule(
        &self,
        transition: &Transition,
        state: &IndexState,
        rows: UncoveredRows,
    ) -> CoverageRule {
        /// Earlier releases rewrite the key column together with the source's other columns.
        const FIRST_VERSION_THAT_KEEPS_KEY: u64 = 14;
        let is_rewritten = self.columns.is_empty()
            || self.columns.contains(&state.index.column)
            || state.index.column == KEY && transition.major_version < FIRST_VERSION_THAT_KEEPS_KEY;
        let is_in_place = transition.observed.has_event(Event::InPlaceRewrite);
        super::indexing::get_in_place_coverage_rule(transition, is_in_place && is_rewritten, rows)
    }
}

//! Why a step does not apply to the table's current state.

/// The executor skips such a step and counts the reason. The generator draws another action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum SkipReason {
    ColumnMissing,
    /// The column or index name is in use.
    NameInUse,
    IndexMissing,
    /// The index does not support the column's type, or the column has an index of the same family.
    IndexNotApplicable,
    RowsMissing,
    /// The step would insert a key twice, which Lance allows and the model cannot represent.
    DuplicateKey,
    /// The step would store a null that the column or the file version cannot hold.
    NullNotStorable,
    /// The column's type or nullability does not permit the change.
    ChangeNotApplicable,
    /// No data file holds exactly the columns that a replacement needs.
    DataFileMissing,
    /// The owner has no plan, results or segments for this branch.
    NothingPrepared,
    BranchMissing,
    /// An error or a cleanup has left the actor's handle at an unknown version.
    HandleUnknown,
    /// The operation needs a handle at the latest version.
    HandleStale,
    /// The operation would remove files that a branch or clone needs.
    FilesShared,
    /// pylance cannot name a fragment that has overlays.
    FragmentHasOverlay,
    /// A tagged fragment reuse index cannot start with stable row ids or after another one.
    ReuseIndexNotApplicable,
    KeysExhausted,
    /// A finding has ended the case.
    CaseAborted,
}

pub type Applicable<T = ()> = Result<T, SkipReason>;

pub fn skip_if(condition: bool, reason: SkipReason) -> Applicable {
    if condition { Err(reason) } else { Ok(()) }
}

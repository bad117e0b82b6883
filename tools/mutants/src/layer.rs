//! The builds that are mutated.

use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Layer {
    /// The remap in lance-core
    Core,
    /// Stable partitions, the fragment reuse index and the ledger
    Table,
    /// Stable row ids, row maps and retention in lance-table
    Lineage,
    /// Compaction and index remapping in lance
    Dataset,
}

/// A source file of Lance that is mutated.
#[derive(PartialEq)]
pub struct SourceFile {
    pub layer: Layer,
    pub package: &'static str,
    pub path: &'static str,
    /// The fuzz targets that call the file's code.
    pub targets: &'static [&'static str],
    /// The name filters that select Lance's own tests of the file.
    pub test_filters: &'static [&'static str],
}

pub const SOURCE_FILES: &[SourceFile] = &[
    SourceFile {
        layer: Layer::Core,
        package: "lance-core",
        path: "src/utils/row_addr_remap.rs",
        targets: &["step", "chain", "invalid", "id_cost"],
        test_filters: &["utils::row_addr_remap"],
    },
    SourceFile {
        layer: Layer::Table,
        package: "lance-core",
        path: "src/utils/stable_partition.rs",
        targets: &["partition", "decode"],
        test_filters: &["utils::stable_partition"],
    },
    SourceFile::in_lance_table("src/system_index/frag_reuse.rs"),
    SourceFile::in_lance_table("src/system_index/frag_reuse/ledger.rs"),
    SourceFile::in_reuse_index("src/system_index/frag_reuse/row_map.rs", &["row_map"]),
    SourceFile::in_reuse_index("src/system_index/frag_reuse/stable_partition.rs", &["row_map"]),
    SourceFile::in_reuse_index("src/system_index/frag_reuse/retention.rs", &["retention"]),
    SourceFile::in_row_ids("src/rowids.rs"),
    SourceFile::in_row_ids("src/rowids/bitmap.rs"),
    SourceFile::in_row_ids("src/rowids/encoded_array.rs"),
    SourceFile::in_row_ids("src/rowids/index.rs"),
    SourceFile::in_row_ids("src/rowids/index/batch.rs"),
    SourceFile::in_row_ids("src/rowids/index/positions.rs"),
    SourceFile::in_row_ids("src/rowids/index/sparse.rs"),
    SourceFile::in_row_ids("src/rowids/offsets.rs"),
    SourceFile::in_row_ids("src/rowids/runs.rs"),
    SourceFile::in_row_ids("src/rowids/segment.rs"),
    SourceFile::in_row_ids("src/rowids/serde.rs"),
    SourceFile::in_row_ids("src/rowids/version.rs"),
    SourceFile::in_lance("src/dataset/optimize.rs"),
    SourceFile::in_lance("src/dataset/optimize/remapping.rs"),
    SourceFile::in_lance("src/dataset/index.rs"),
    SourceFile::in_lance("src/dataset/index/frag_reuse.rs"),
    SourceFile::in_lance("src/index/frag_reuse.rs"),
];

impl SourceFile {
    const fn in_lance_table(path: &'static str) -> Self {
        Self {
            layer: Layer::Table,
            package: "lance-table",
            path,
            targets: &["frag_reuse", "decode"],
            test_filters: &["system_index::frag_reuse"],
        }
    }

    const fn in_reuse_index(path: &'static str, targets: &'static [&'static str]) -> Self {
        Self { layer: Layer::Lineage, targets, ..Self::in_lance_table(path) }
    }

    const fn in_row_ids(path: &'static str) -> Self {
        Self { test_filters: &["rowids"], ..Self::in_reuse_index(path, &["row_ids"]) }
    }

    const fn in_lance(path: &'static str) -> Self {
        Self {
            layer: Layer::Dataset,
            package: "lance",
            path,
            targets: &["dataset"],
            test_filters: &["dataset::optimize", "dataset::index"],
        }
    }

    /// The path, prefixed with the package name.
    pub fn get_qualified_path(&self) -> String {
        format!("{}/{}", self.package, self.path)
    }

    /// The label under which the summary groups the file's mutants.
    pub fn get_summary_label(&self) -> &'static str {
        match self.layer {
            Layer::Dataset => self.package,
            Layer::Core | Layer::Table | Layer::Lineage => {
                self.path.rsplit('/').next().unwrap_or(self.path)
            }
        }
    }
}

impl Layer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Core => "core",
            Self::Table => "table",
            Self::Lineage => "lineage",
            Self::Dataset => "dataset",
        }
    }

    /// The Cargo feature of the harness that links this layer.
    pub fn get_cargo_feature(self) -> &'static str {
        match self {
            Self::Core => "",
            Self::Table | Self::Lineage => "table",
            Self::Dataset => "dataset",
        }
    }

    /// The CPU seconds after which a mutant counts as missed.
    pub fn get_default_cpu_limit(self) -> f64 {
        if self == Self::Core { 10.0 } else { 60.0 }
    }

    pub fn iter_source_files(self) -> impl Iterator<Item = &'static SourceFile> + Clone {
        SOURCE_FILES.iter().filter(move |file| file.layer == self)
    }
}

//! The checkout in which the engines' binaries are built, and which holds their corpus.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use super::GuidedEngine;
use crate::case::Target;

const BUILD_SCRIPT: &str = "scripts/build-fuzzer";

pub struct Checkout(PathBuf);

impl Checkout {
    /// Finds the checkout that contains the working directory or this program, and checks that its
    /// Cargo.lock equals `lock_file`.
    pub fn find(engine: GuidedEngine, lock_file: &[u8]) -> Result<Self> {
        let starts = [env::current_dir()?, env::current_exe()?];
        let mut directories = starts.iter().flat_map(|start| start.ancestors());
        let root = directories
            .find(|directory| directory.join(BUILD_SCRIPT).is_file())
            .with_context(|| {
                format!(
                    "{engine} needs a checkout of remap-fuzz: clone it, and run this command there"
                )
            })?;
        // This program confirms and shrinks what the engine finds, and names the Lance tested.
        ensure!(
            fs::read(root.join("Cargo.lock"))? == lock_file,
            "this program was not built from the Cargo.lock in {}, so it may link another Lance. \
             Use `cargo run --release --` there instead",
            root.display()
        );
        Ok(Self(root.into()))
    }

    /// Builds the binary of `target`, and returns its path.
    pub fn build(&self, engine: GuidedEngine, target: &Target) -> Result<PathBuf> {
        let built = Command::new(self.0.join(BUILD_SCRIPT))
            .args([engine.into(), target.name])
            .stderr(Stdio::inherit())
            .output()
            .with_context(|| format!("cannot run {BUILD_SCRIPT}"))?;
        ensure!(built.status.success(), "`{}` could not be built for {engine}", target.name);
        Ok(self.0.join(Path::new(String::from_utf8(built.stdout)?.trim_end())))
    }

    pub fn get_corpus_directory(&self, target: &Target) -> PathBuf {
        self.0.join("corpus").join(target.name)
    }
}

#!/usr/bin/env bash
# The build for ClusterFuzzLite and OSS-Fuzz: every in-process target that has a libFuzzer binary.
set -eu
cd "$SRC/remap-fuzz"
host=$(rustc --print host-tuple)
options=(--features runtime --target "$host" --target-dir "$WORK/target")
export RUSTC_WRAPPER=$PWD/scripts/instrument-lance-only

if [ "${SANITIZER:-address}" = coverage ]; then
  # The image's wrapper for `cargo fuzz build` would drop the feature.
  cargo build --package remap-fuzz-targets --bins "${options[@]}"
  built=$WORK/target/$host/debug
else
  cargo fuzz build -O --debug-assertions --no-trace-compares --codegen-units 16 "${options[@]}"
  built=$WORK/target/$host/release
fi

for source in fuzz/fuzz_targets/*.rs; do
  target=$(basename "$source" .rs)
  [ "$(scripts/features-of "$target")" != dataset ] || continue
  cp "$built/$target" "$OUT/"
  rm -f "$OUT/${target}_seed_corpus.zip"
  zip -q -j "$OUT/${target}_seed_corpus.zip" "corpus/$target"/*
done

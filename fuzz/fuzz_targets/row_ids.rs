#![no_main]

remap_fuzz_targets::fuzz!(remap_fuzz::targets::RowIdsCase);

FROM gcr.io/oss-fuzz-base/base-builder-rust:ubuntu-24-04
RUN apt-get update && apt-get install -y zip
# The image's own nightly is older than this project allows, and it overrides rust-toolchain.toml.
ENV RUSTUP_TOOLCHAIN=nightly-2026-12-01
RUN rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component rust-src
# The image is published even if its own nightly could not build cargo-fuzz.
RUN cargo install --locked cargo-fuzz
COPY . $SRC/remap-fuzz
WORKDIR $SRC/remap-fuzz
RUN cp .clusterfuzzlite/build.sh $SRC/

# Copyright 2027 Google LLC
#
# Licensed under the Apache License, Version 2.0 (the "License");
# you may not use this file except in compliance with the License.
# You may obtain a copy of the License at
#
#      http://www.apache.org/licenses/LICENSE-2.0
#
# Unless required by applicable law or agreed to in writing, software
# distributed under the License is distributed on an "AS IS" BASIS,
# WITHOUT WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied.
# See the License for the specific language governing permissions and
# limitations under the License.
#
################################################################################

FROM gcr.io/oss-fuzz-base/base-builder-rust:ubuntu-24-04
RUN apt-get update && apt-get install -y zip
# The image's own nightly is older than this project allows, and it overrides rust-toolchain.toml.
ENV RUSTUP_TOOLCHAIN=nightly-2026-12-01
RUN rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component rust-src
# The image is published even if its own nightly could not build cargo-fuzz.
RUN cargo install --locked cargo-fuzz
RUN git clone --depth 1 REPOSITORY_URL $SRC/remap-fuzz
WORKDIR $SRC/remap-fuzz
RUN cp .clusterfuzzlite/build.sh $SRC/

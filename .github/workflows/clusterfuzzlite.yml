name: ClusterFuzzLite
on:
  pull_request:
  schedule:
    - cron: "0 1 * * *"
    - cron: "0 5 * * *"
  workflow_dispatch:
permissions: read-all
jobs:
  fuzz:
    name: ${{ matrix.mode }}
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        # The later schedule prunes and measures what the earlier one's batch has found.
        mode: >-
          ${{ fromJSON(github.event_name == 'pull_request' && '["code-change"]'
          || github.event.schedule == '0 5 * * *' && '["prune", "coverage"]'
          || '["batch"]') }}
    env:
      SANITIZER: ${{ matrix.mode == 'coverage' && 'coverage' || 'address' }}
    steps:
      - uses: google/clusterfuzzlite/actions/build_fuzzers@v1
        with:
          language: rust
          github-token: ${{ secrets.GITHUB_TOKEN }}
          sanitizer: ${{ env.SANITIZER }}
          # Most changes are to the harness, which every target runs.
          keep-unaffected-fuzz-targets: true
      - uses: google/clusterfuzzlite/actions/run_fuzzers@v1
        with:
          language: rust
          github-token: ${{ secrets.GITHUB_TOKEN }}
          sanitizer: ${{ env.SANITIZER }}
          mode: ${{ matrix.mode }}
          fuzz-seconds: ${{ matrix.mode == 'batch' && 7200 || 600 }}

# What ClusterFuzzLite cannot do: AFL++, real tables, the latest wheel, the newest preview and Lance's main branch.
name: Nightly
on:
  schedule:
    - cron: "0 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
concurrency: nightly
jobs:
  fuzz:
    name: ${{ matrix.shard }}
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        include:
          - { shard: afl-core, engine: afl, targets: step chain invalid }
          - { shard: afl-table, engine: afl, targets: frag_reuse decode partition transpose }
          - { shard: afl-lineage, engine: afl, targets: row_ids row_map retention }
          - { shard: libfuzzer-dataset, engine: libfuzzer, targets: dataset }
          - { shard: random-dataset, engine: random, targets: dataset }
          - { shard: latest-wheel, engine: random, targets: dataset table_api, wheel: latest }
          - { shard: preview-wheel, engine: random, targets: dataset table_api, wheel: preview }
          # The built-in engine, because only it runs id_cost.
          - shard: lance-main
            engine: random
            targets: step chain invalid id_cost frag_reuse decode partition row_map retention row_ids transpose
            lance: https://github.com/lance-format/lance#main
          - shard: lance-main-libfuzzer
            engine: libfuzzer
            targets: step chain invalid row_ids
            lance: https://github.com/lance-format/lance#main
    steps:
      - uses: actions/checkout@v7
      # The corpus and the findings so far are carried over, but not the build:
      # AFL++ builds for the processor that it is on.
      - uses: actions/cache/restore@v6
        with:
          path: &inputs |
            corpus/*/[0-9a-f]*
            !corpus/cases/*
            findings/seen
          key: corpus-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: corpus-${{ matrix.shard }}-
      - if: matrix.lance
        run: scripts/use-lance ${{ matrix.lance }}
      - run: scripts/nightly ${{ matrix.engine }} 5400 ${{ matrix.targets }}
        env:
          LANCE: ${{ matrix.wheel }}
      - if: ${{ !cancelled() }}
        uses: actions/cache/save@v6
        with:
          path: *inputs
          key: corpus-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
      - if: failure()
        uses: actions/upload-artifact@v7
        with:
          name: findings-${{ matrix.shard }}
          path: findings

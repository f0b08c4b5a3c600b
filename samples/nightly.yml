# A workflow for .github/workflows/: four shards of a batch, and one summary of them all.
# It expects this repository as a submodule at tools/torchtriage.
name: nightly
on:
  schedule:
    - cron: "0 3 * * *"

jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - run: pip install -r requirements.txt
      - uses: ./tools/torchtriage
        with:
          manifest: models.txt
          shard: ${{ matrix.shard }}/4
          known: known-failures.json
          artifact: shard-${{ matrix.shard }}

  merge:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
      - uses: ./tools/torchtriage
        with:
          merge: shards

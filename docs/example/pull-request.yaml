# Copy this to .github/workflows/ in your framework's repository, and set the two variables below.
name: Speed

on:
  pull_request:
  push:
    branches: [main] # a cache serves its own branch and the pull requests against it, so the base must fill one

permissions:
  contents: read
  pull-requests: write

env:
  RUNNER: tinygrad # see `samestep list`
  SAMESTEP: git+https://example.invalid/samestep.git # where you install samestep from

jobs:
  compare:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$SAMESTEP"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/samestep
          key: samestep-${{ github.event.pull_request.base.sha || github.sha }}
          restore-keys: samestep-
      - name: Build and check this commit, which pull requests will be compared with
        if: github.event_name == 'push'
        run: samestep check "$RUNNER@.#HEAD" --config models=mlp,cnn
      - name: Build base and head, check both, and time them against each other
        if: github.event_name == 'pull_request'
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: samestep compare "$RUNNER@.#$BASE" "$RUNNER@.#HEAD" --model mlp,cnn --markdown --fail-if-slower 5 > table.md
      - name: Post the table
        if: ${{ !cancelled() && hashFiles('table.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: |
          cat table.md >> "$GITHUB_STEP_SUMMARY"
          gh pr comment "$NUMBER" --body-file table.md || echo "A fork's job cannot comment; see the summary."

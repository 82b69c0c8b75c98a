name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # The frameworks need more room than a hosted machine has free.
      - name: Remove the toolchains that nothing here uses
        run: |
          sudo rm -rf /usr/local/lib/android /usr/share/dotnet /usr/local/.ghcup /opt/ghc /opt/hostedtoolcache/CodeQL
          sudo docker image prune --all --force
          df -h .
      # Ubuntu 24.04 keeps user namespaces from ordinary users, and Chromium's sandbox needs them.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: bash .ci/run

  first-command:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - name: The README's first command, from Apple's own Python
        run: |
          export PATH=/usr/bin:/bin:/usr/sbin:/sbin
          python3 scripts/install.py && .venv/bin/snakemake --cores 4 --config preset=quick models=mlp,cnn
      - name: Every row is ok
        run: python3 -c "import csv; assert {row['status'] for row in csv.DictReader(open('results/matrix.csv'))} == {'ok'}"

  # Hosted Macs are virtual machines: they show that runners compile and agree, and nothing about speed. They have no
  # Neural Engine, and their virtual GPU is too unreliable to fail the workflow. So only the CPU's checks must pass.
  macos:
    name: macos (${{ matrix.runner }}, ${{ matrix.device }})
    runs-on: macos-15
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: floor, device: cpu}
          - {runner: mlx, device: cpu}
          - {runner: coreml-cpu, device: cpu}
          - {runner: mpsgraph, device: metal}
          - {runner: rlx, device: metal}
          - {runner: rlx, device: mlx}
          - {runner: rlx, device: ane, precision: fp16}
          - {runner: candle, device: metal}
          - {runner: burn, device: metal}
          - {runner: burn-tch, device: metal}
          - {runner: tch, device: metal}
          - {runner: llama-cpp, device: metal, model: small-llama}
    env:
      SETTINGS: device=${{ matrix.device }} precision=${{ matrix.precision || 'fp32' }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install .
      - name: Compile
        run: |
          samestep run --cores 3 prepare --configfile tests/modern-networks.yaml \
            --config runners=${{ matrix.runner }} models=${{ matrix.model || 'mlp' }} strict=true $SETTINGS 2>&1 | tee prepare.log
          # A missing toolchain is `unavailable`, which `strict` lets pass. Here it must not.
          if grep -q "Could not prepare" prepare.log; then exit 1; fi
        shell: bash
      - name: Check parity
        if: matrix.device != 'ane'
        continue-on-error: ${{ matrix.device != 'cpu' }}
        run: >-
          samestep check ${{ matrix.runner }} --configfile tests/networks.yaml --configfile tests/modern-networks.yaml
          --config $SETTINGS models=mlp,cnn,infer,deep,strided,small-llama,small-detector
      - if: failure()
        run: samestep doctor --bundle results/logs/bundle.txt
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs-${{ matrix.runner }}-${{ matrix.device }}
          path: results/logs

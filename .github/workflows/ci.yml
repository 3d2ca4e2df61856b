# docs/ci.md says what the previews need.
name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: pyproject.toml
      - name: Keep the sandbox's programs
        uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: ~/.cache/gpuyard
          key: tools-${{ runner.arch }}-${{ hashFiles('sandbox/go/**', 'sandbox/tools.py') }}
      - run: .ci/run

  preview:
    needs: test
    # A preview runs the pull request's code with the role's rights, so never a fork's.
    if: >-
      vars.PREVIEW_STACKS != '' && github.actor != 'dependabot[bot]' &&
      (github.event_name == 'push' ||
      github.event.pull_request.head.repo.full_name == github.repository)
    strategy:
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(vars.PREVIEW_STACKS || '["dev"]') }}
    runs-on: ${{ vars.PREVIEW_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 30
    environment: ${{ matrix.stack }}
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: pyproject.toml
      - name: Install gpuyard
        run: python -m venv .venv && .venv/bin/pip install --quiet -r requirements.txt
      - name: Install Pulumi
        uses: pulumi/actions@8e5e406f4007fca908480587cb9893c07090f58d # v7.0.0
      - uses: aws-actions/configure-aws-credentials@e6de054238d6b7531b4efff3b6587d9aade6a06c # v6.2.3
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
      - name: Preview with the policy pack
        env:
          STACK: ${{ matrix.stack }}
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
        run: |
          policy=(--policy-pack policy)
          if [[ -f "policy/config/$STACK.json" ]]; then
            policy+=(--policy-pack-config "policy/config/$STACK.json")
          fi
          pulumi preview --stack "$STACK" --diff --non-interactive --suppress-outputs "${policy[@]}"

# Backports a merged pull request that has a backport label or a `/backport BRANCH` comment.
name: Backport

# These events carry a write token. The project's code runs only in `verify`, which gives it up.
on: # zizmor: ignore[dangerous-triggers]
  pull_request_target:
    types: [closed, labeled]
  issue_comment:
    types: [created]

permissions: {}

concurrency:
  group: backport-${{ github.event.pull_request.number || github.run_id }}

jobs:
  pick:
    name: Pick
    if: >-
      github.event.pull_request.merged
      || (github.event.issue.pull_request
      && startsWith(github.event.comment.body, '/backport')
      && !startsWith(github.event.comment.body, '/backport-'))
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: read # to read labels and commits
    outputs:
      plan: ${{ steps.pick.outputs.plan }}
      verify: ${{ steps.pick.outputs.verify }}
    steps:
      # The config always comes from the default branch, never from the commits under test.
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          ref: ${{ github.event.repository.default_branch }}
          persist-credentials: false
      - id: pick
        uses: ./.github/actions/backport # zizmor: ignore[self-repository]
        with:
          step: pick
          package: ${{ vars.BACKPORT_PACKAGE }}
      - if: steps.pick.outputs.status != ''
        uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: picked
          path: backport-reports/picked
          overwrite: true

  verify:
    name: Verify on ${{ matrix.device }}
    needs: pick
    if: needs.pick.outputs.verify == 'true'
    strategy:
      fail-fast: false
      matrix:
        # Name each device under `devices` in the publish job too.
        include:
          - {device: cpu, runner: ["ubuntu-latest"]}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          ref: ${{ github.event.repository.default_branch }}
          persist-credentials: false
      # A self-hosted runner brings its own torch and toolchain.
      - if: runner.environment == 'github-hosted'
        uses: actions/setup-python@a26af69be951a213d495a4c3e4e4022e16d87065 # v5.6.0
        with:
          python-version: "3.11"
      - name: Install what the project needs
        if: runner.environment == 'github-hosted'
        shell: bash
        run: python3 -m pip install torch pytest ninja setuptools
      - uses: actions/download-artifact@d3f86a106a0bac45b974a628896c90dbdf5c8093 # v4.3.0
        with:
          name: picked
          path: backport-reports/picked
      - uses: ./.github/actions/backport # zizmor: ignore[self-repository]
        with:
          step: verify
          devices: ${{ matrix.device }}
          package: ${{ vars.BACKPORT_PACKAGE }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: verified-${{ matrix.device }}
          path: backport-reports/verified-${{ matrix.device }}
          overwrite: true

  publish:
    name: Publish
    needs: [pick, verify]
    if: ${{ !cancelled() && needs.pick.outputs.plan != '' }}
    runs-on: ubuntu-latest
    permissions:
      contents: write # to push the backport's branch
      pull-requests: write # to open, update and comment
      statuses: write # to put the verdict on the commit
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          ref: ${{ github.event.repository.default_branch }}
          persist-credentials: false
      - uses: actions/download-artifact@d3f86a106a0bac45b974a628896c90dbdf5c8093 # v4.3.0
        with:
          pattern: "{picked,verified-*}"
          path: backport-reports
      - id: publish
        uses: ./.github/actions/backport # zizmor: ignore[self-repository]
        with:
          step: publish
          devices: cpu
          plan: ${{ needs.pick.outputs.plan }}
          package: ${{ vars.BACKPORT_PACKAGE }}
      - if: ${{ !cancelled() && steps.publish.outputs.status != '' }}
        uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: report
          path: backport-reports/published
          overwrite: true

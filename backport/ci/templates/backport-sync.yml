# Runs `backport sync` every week. To change the devices, run `backport init --force` again.
name: Backport sync

on:
  schedule:
    - cron: "41 5 * * 1"
  workflow_dispatch:
    inputs:
      sync:
        description: A branch and its filters, such as "2.x --fixes". Leave it empty for the usual.

env:
  # One line for each branch: its name, and then filters of `backport sync`, quoted as in a shell.
  # For example: 2.x --fixes --since '3 months' --group op
  BACKPORT_SYNC: |
@LINES@

permissions: {}

# A second run has to see the pull requests of the first.
concurrency: backport-sync

# First each device looks for commits that fail there. The others then get the jobs of a pick.
jobs:
@TRIES@

  find:
    name: Find
    needs: [@NEEDS@]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      contents: read
    outputs:
      tasks: ${{ steps.find.outputs.tasks }}
    steps:
@CHECKOUT@
      - id: find
        uses: @ACTION@
        with:
          step: find
          sync: ${{ github.event.inputs.sync || env.BACKPORT_SYNC }}
          failed: |
@FAILED@
@PACKAGE@

  run:
    name: ${{ matrix.name }}
    needs: find
    if: ${{ !cancelled() && needs.find.result == 'success' }}
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.find.outputs.tasks) }}
@CALL@

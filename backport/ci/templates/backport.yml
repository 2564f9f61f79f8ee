# Backports merged pull requests that have a backport label or a `/backport BRANCH` comment, and
# checks what goes into a release branch. Every event here takes its workflow from the default branch.
name: Backport

# These events carry a write token. The project's code runs only in the `verify` jobs, which give
# it up, and a fork's code only after a `/backport-verify` comment by someone with write access.
on: # zizmor: ignore[dangerous-triggers]
@MERGES@
  issue_comment:
    types: [created]
  workflow_run:
    workflows: [Backport notice]
    types: [completed]
  # For labels that are added after the merge, and for all that no other event reported.
  schedule:
    - cron: "23 * * * *"
  workflow_dispatch:
    inputs:
      pull-request:
        description: The number of a pull request. Leave it empty for all that wait.
      branches:
        description: The branches to backport to. Leave it empty to use the labels.

permissions: {}

jobs:
  find:
    name: Find
    if: >-
      github.event.workflow_run.conclusion != 'skipped'
@FILTER@
      && (!github.event.comment || (github.event.issue.pull_request
      && (startsWith(github.event.comment.body, '/backport')
      || startsWith(github.event.comment.body, '/cherry'))))
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: read # to read labels and comments
      statuses: read # to see what was checked already
    outputs:
      tasks: ${{ steps.find.outputs.tasks }}
    steps:
@CHECKOUT@
      - id: find
        uses: @ACTION@
        with:
          step: find
@PACKAGE@

  run:
    name: ${{ matrix.name }}
    needs: find
    if: needs.find.outputs.tasks != '[]'
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.find.outputs.tasks) }}
    # A pull request's new check cancels its old one. Nothing else is cancelled, or waits.
    concurrency:
      group: backport-${{ matrix.name }}-${{ startsWith(matrix.name, 'check-') || github.run_id }}
      cancel-in-progress: true
@CALL@

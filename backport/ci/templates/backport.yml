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

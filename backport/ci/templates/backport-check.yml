# Audits, builds and tests each pull request into a release branch, hand-made backports included.
name: Backport check

# These events carry a write token. The project's code runs only in `verify`, which gives it up,
# and a fork's code runs only after a `/backport-verify` comment by someone with write access.
on: # zizmor: ignore[dangerous-triggers]
  pull_request_target:
    types: [opened, reopened, synchronize, edited]
    branches-ignore: [@SOURCE@]
  issue_comment:
    types: [created]

permissions: {}

concurrency:
  group: backport-check-${{ github.event.action == 'synchronize' && github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

jobs:
  pick:
    name: Audit
    if: >-
      (github.event.pull_request && (github.event.action != 'edited' || github.event.changes.base))
      || (github.event.issue.pull_request
      && startsWith(github.event.comment.body, '/backport-verify'))

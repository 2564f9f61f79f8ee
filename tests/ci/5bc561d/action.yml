name: backport
description: Backport PyTorch op commits, rebuild the kernels, prove parity and open a pull request.
branding:
  icon: git-pull-request
  color: purple

inputs:
  step:
    description: pick, verify or publish, each in a job of its own; or all, in one job.
    default: all
  devices:
    description: For verify, this job's device. For publish, every device that has a job.
    default: ""
  plan:
    description: For publish, the `plan` output of the pick step.
    default: ""
  python:
    description: The interpreter that builds and tests the project.
    default: ""
  package:
    description: What pip installs backport from. By default, the action's own repository.
    default: ""
  token:
    description: The forge token. Only publish needs to write.
    default: ${{ github.token }}
  reports:
    description: Where the report folders are kept.
    default: backport-reports

outputs:
  plan:
    description: What the publish step needs. Empty when the event asks for nothing.
    value: ${{ steps.run.outputs.plan }}
  verify:
    description: "`true` when there are commits to build and test."
    value: ${{ steps.run.outputs.verify }}
  status:
    description: The worst status among the targets.
    value: ${{ steps.run.outputs.status }}
  pull-requests:
    description: The pull requests' addresses, as a JSON list.
    value: ${{ steps.run.outputs.pull-requests }}

runs:
  using: composite
  steps:
    - name: Install backport
      id: install
      shell: bash
      env:
        PACKAGE: ${{ inputs.package }}
      run: |
        if [ -z "$PACKAGE" ] && [ -f "$GITHUB_ACTION_PATH/pyproject.toml" ]; then
          PACKAGE=$GITHUB_ACTION_PATH
        fi
        if [ -n "$PACKAGE" ]; then
          # An environment of its own leaves the project's packages as they are.
          python3 -I -m venv --clear "$RUNNER_TEMP/backport"
          "$RUNNER_TEMP/backport/bin/pip" install --quiet --disable-pip-version-check -- "$PACKAGE"
          program=$RUNNER_TEMP/backport/bin/backport
        elif ! program=$(command -v backport); then
          echo "::error::backport is not installed. Set the repository variable BACKPORT_PACKAGE to what pip should install it from."
          exit 2
        fi
        echo "program=$program" >> "$GITHUB_OUTPUT"

    - name: Run backport
      id: run
      shell: bash
      env:
        PROGRAM: ${{ steps.install.outputs.program }}
        STEP: ${{ inputs.step }}
        DEVICES: ${{ inputs.devices }}
        PLAN: ${{ inputs.plan }}
        PROJECT_PYTHON: ${{ inputs.python }}
        REPORTS: ${{ inputs.reports }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        exec "$PROGRAM" ci --on="$DEVICES" --plan="$PLAN" --python="$PROJECT_PYTHON" --reports="$REPORTS" -- "$STEP"

name: torchtriage
description: Runs PyTorch programs, minimizes their torch.compile failures, and reports them.

inputs:
  command:
    description: Shell commands, which are run as in a step with `shell` set to `bash`. Give this, `manifest` or `merge`.
  manifest:
    description: A file of commands, for `torchtriage batch`.
  merge:
    description: A folder that holds the downloaded artifacts of a sharded batch. Their options hold.
  shard:
    description: The part of the manifest to run, as I/N.
  known:
    description: A file of known failures.
  fail-on:
    description: The classes of failure that fail the job, with commas between them. All by default.
  options:
    description: More options for torchtriage, with spaces between them.
  artifact:
    description: The name of the artifact. Each job of a matrix needs its own.
    default: torchtriage

outputs:
  status:
    description: The exit status of torchtriage.
    value: ${{ steps.triage.outputs.status }}
  folder:
    description: Its output folder.
    value: ${{ steps.triage.outputs.folder }}

runs:
  using: composite
  steps:
    - id: triage
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/github-action"'
      # By way of the environment, so that no input is ever part of a script.
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_MANIFEST: ${{ inputs.manifest }}
        INPUT_MERGE: ${{ inputs.merge }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_KNOWN: ${{ inputs.known }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_OPTIONS: ${{ inputs.options }}
    - if: ${{ !cancelled() && steps.triage.outputs.upload != '' }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.triage.outputs.upload }}
        if-no-files-found: ignore

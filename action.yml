name: Fencepost
description: Run compiled GPU kernels on a CPU, and annotate missing fences, races and deadlocks
branding: { icon: shield, color: green }

inputs:
  run:
    description: Shell commands to run once Fencepost is installed, such as `fencepost check --format github build/`
    required: true
  extras:
    description: Set to `triton` to install Triton and PyTorch too, unless the job has installed its own
    default: ""

runs:
  using: composite
  steps:
    - name: Install Fencepost
      id: install
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
      run: |
        python -m pip install "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"
        # The cache holds machine code, which depends on our source, on the compilers and on the CPU.
        key=$({
          find "$GITHUB_ACTION_PATH/src" -name '*.py' -print0 | sort -z | xargs -0 cat
          python -c 'import llvmlite.binding as llvm, numba; print(numba.__version__, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())'
        } | sha256sum | cut -c1-20)
        echo "key=$key" >> "$GITHUB_OUTPUT"

    - name: Restore the compiled simulator
      id: cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/fencepost-cache
        key: fencepost-${{ runner.os }}-${{ steps.install.outputs.key }}

    - name: Check
      shell: bash
      env:
        COMMANDS: ${{ inputs.run }}
        FENCEPOST_CACHE: ${{ runner.temp }}/fencepost-cache
      run: bash -eo pipefail -c "$COMMANDS"

    # Saved after a failing check too: that is the run which will soon be repeated.
    - name: Save the compiled simulator
      if: ${{ !cancelled() && steps.cache.outcome == 'success' && steps.cache.outputs.cache-hit != 'true' }}
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/fencepost-cache
        key: ${{ steps.cache.outputs.cache-primary-key }}

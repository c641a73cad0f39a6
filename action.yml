name: execnet gate
description: Fail when an ONNX model has become slower or gives other answers than its baseline.
branding:
  icon: activity
  color: blue
inputs:
  file:
    description: The gate file. By default execnet.toml, or pyproject.toml.
    default: ""
  against:
    description: The baseline, as a git commit or a folder. By default the gate file's.
    default: ""
  shard:
    description: This job's share of the cases, as I/N.
    default: ""
  runtime:
    description: The onnxruntime package to install. By default the one that the project pins, or else the newest.
    default: ""
  dvc-targets:
    description: In a repository that uses DVC, what to pull. By default everything.
    default: ""
  results:
    description: The folder for result.json and junit.xml.
    default: execnet-results
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install execnet
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        FILE: ${{ inputs.file }}
        RUNTIME: ${{ inputs.runtime }}
        DVC_TARGETS: ${{ inputs.dvc-targets }}
      run: |
        # On a self-hosted runner, this Python may not find its own library otherwise.
        if [ "$RUNNER_OS" = Linux ]; then export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"; fi
        if [ "$RUNNER_OS" = Windows ]; then programs=Scripts; else programs=bin; fi
        "$PYTHON" -m venv "$RUNNER_TEMP/execnet"
        tools=$RUNNER_TEMP/execnet/$programs needed=$RUNNER_TEMP/execnet/needed.txt
        # execnet is installed without a runtime, and then names the one that the project pins.
        "$tools/python" -m pip install --quiet -r "$GITHUB_ACTION_PATH/requirements-without-runtime.txt"
        "$tools/python" -m pip install --quiet --no-deps "$GITHUB_ACTION_PATH"
        "$tools/execnet" gate --requirements ${FILE:+"$FILE"} | sed "${RUNTIME:+/^onnxruntime/d}" > "$needed"
        "$tools/python" -m pip install --quiet ${RUNTIME:+"$RUNTIME"} -r "$needed"
        read -ra targets <<< "$DVC_TARGETS"
        if grep -q '^dvc' "$needed"; then "$tools/dvc" pull "${targets[@]}"; fi
    - name: Run the gate
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        FILE: ${{ inputs.file }}
        AGAINST: ${{ inputs.against }}
        SHARD: ${{ inputs.shard }}
        RESULTS: ${{ inputs.results }}
      run: |
        if [ "$RUNNER_OS" = Linux ]; then export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"; fi
        if [ "$RUNNER_OS" = Windows ]; then programs=Scripts; else programs=bin; fi
        # The first push of a branch has no commit before it, and GitHub then gives zeros.
        case "$AGAINST" in *[!0]*) ;; *) AGAINST= ;; esac
        mkdir -p "$RESULTS"
        "$RUNNER_TEMP/execnet/$programs/execnet" gate ${FILE:+"$FILE"} ${AGAINST:+"--against=$AGAINST"} \
          ${SHARD:+"--shard=$SHARD"} --json "$RESULTS/result.json" --junit "$RESULTS/junit.xml"

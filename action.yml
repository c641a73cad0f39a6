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
    description: The onnxruntime package to install. Pin its version.
    default: onnxruntime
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
        RUNTIME: ${{ inputs.runtime }}
      run: |
        # On a self-hosted runner, this Python may not find its own library otherwise.
        if [ "$RUNNER_OS" = Linux ]; then export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"; fi
        if [ "$RUNNER_OS" = Windows ]; then programs=Scripts; else programs=bin; fi
        "$PYTHON" -m venv "$RUNNER_TEMP/execnet"
        # In two steps, so that execnet's own onnxruntime is never installed over the one that was asked for.
        "$RUNNER_TEMP/execnet/$programs/python" -m pip install --quiet "$RUNTIME" "huggingface_hub>=0.30" \
          -r "$GITHUB_ACTION_PATH/requirements-without-runtime.txt"
        "$RUNNER_TEMP/execnet/$programs/python" -m pip install --quiet --no-deps "$GITHUB_ACTION_PATH"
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
        mkdir -p "$RESULTS"
        "$RUNNER_TEMP/execnet/$programs/execnet" gate ${FILE:+"$FILE"} ${AGAINST:+"--against=$AGAINST"} \
          ${SHARD:+"--shard=$SHARD"} --json "$RESULTS/result.json" --junit "$RESULTS/junit.xml"

# Save as .github/workflows/models.yml. OWNER/execnet is where you keep this repository.
name: Models
on: pull_request
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the baseline is read from history
          lfs: true
          submodules: recursive
      - uses: OWNER/execnet@main
        with:
          against: HEAD^1 # the checkout is a merge commit, and this is the target branch as it was merged
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: execnet-results
          path: execnet-results

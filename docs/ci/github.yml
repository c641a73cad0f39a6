# Save as .github/workflows/models.yml. OWNER/execnet is where you keep this repository.
name: Models
on:
  pull_request:
  push:
    branches: [main]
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
          # A push may hold several commits, so its baseline is the branch as it was before. A pull request is checked
          # out as a merge commit, whose first parent is the target branch.
          against: ${{ github.event_name == 'push' && github.event.before || 'HEAD^1' }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: execnet-results
          path: execnet-results

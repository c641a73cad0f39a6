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
      - uses: OWNER/execnet@main
        with:
          against: ${{ github.event.pull_request.base.sha }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: execnet-results
          path: execnet-results

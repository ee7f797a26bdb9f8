# A nightly sweep for GitHub Actions, to copy into .github/workflows/. Not tested on GitHub.
# It expects a runner of your own that has histsweep and keeps /srv/jepsen from night to night.
name: nightly-sweep
on:
  schedule:
    - cron: "0 3 * * *"
  workflow_dispatch:
permissions: {}
concurrency: nightly-sweep
jobs:
  sweep:
    runs-on: self-hosted
    steps:
      - name: Check the new histories
        run: histsweep sweep /srv/jepsen/store --out /srv/jepsen/results --fail-on violation,unknown,error
      - name: Keep the report and the evidence
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: results
          path: /srv/jepsen/results

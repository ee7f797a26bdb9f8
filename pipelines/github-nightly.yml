# A nightly gate for GitHub Actions, to copy into .github/workflows/. Not tested on GitHub.
# It expects nightly.toml in the repository (start from jepsen-store.toml), and a runner that has histsweep.
# That file's fail_on says what turns the job red. The flag --fail-on would replace its list.
name: nightly-gate
on:
  schedule:
    - cron: "0 3 * * *"
  workflow_dispatch:
permissions:
  contents: read
concurrency: nightly-gate
jobs:
  gate:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
      - name: Restore the results of earlier nights
        uses: actions/cache/restore@v4
        with:
          path: results
          key: histsweep-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: histsweep-
      - name: Run tonight's tests, or fetch their runs, into store/
        # Jepsen exits 1 on a run that it finds invalid and 2 on one that it cannot judge. Both are for the sweep to
        # judge, since the bug may have a ticket. Any other failure means that the tests did not run.
        run: ./run-tests.sh || test $? -le 2
      - name: Fail on a bug that has no ticket, or a history that has no verdict
        # The runs that did finish are swept even if the step above failed.
        if: ${{ !cancelled() }}
        run: histsweep sweep --pipeline nightly.toml --out results
      - name: Say where each bug came in
        if: always()
        # The step above is the gate. This one has nothing to compare on the first night.
        continue-on-error: true
        run: histsweep compare results --format markdown >> "$GITHUB_STEP_SUMMARY"
      - name: Save the results, on a red night too
        if: always()
        uses: actions/cache/save@v4
        with:
          path: results
          key: histsweep-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Keep the report and the evidence
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: results
          path: results

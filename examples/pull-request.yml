# This GitHub Actions job fails a pull request that makes a kernel slower, and posts the verdicts
# as a comment. Both builds take turns on one runner, so the runner's own speed does not matter.
name: kernels
on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  compare:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # This fetches the merge commit and its first parent, the base branch.

      - name: Save the base branch as the baseline
        run: |
          git checkout --detach HEAD^1
          make
          build/bin/llm-dyno kernels --quick --save-baseline

      - name: Compare the pull request with it
        run: |
          git checkout --detach "$GITHUB_SHA"
          make
          build/bin/llm-dyno kernels --quick --compare --format md >verdict.md

      - name: Report, whatever the verdict
        if: always() && hashFiles('verdict.md') != ''
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          cat verdict.md >>"$GITHUB_STEP_SUMMARY"
          gh pr comment "$NUMBER" --body-file verdict.md || echo "A fork's job may not comment."

# A GitHub Actions job that fails a pull request which makes a kernel slower, and says so in a
# comment. Both builds run interleaved on one runner, so the runner's own speed does not matter.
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
          fetch-depth: 2 # The merge commit, and the base branch that is its first parent.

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

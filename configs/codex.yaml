# Codex as the proposer. Mix it into a config: `extends: [default, codex]`.
proposer:
  backend: command
  env: [CODEX_API_KEY]
  command:
    - codex
    - exec
    # Its own sandbox (bubblewrap) cannot start inside ours, which holds Codex and all that it starts.
    - --dangerously-bypass-approvals-and-sandbox
    - --config=web_search="disabled"
    - --skip-git-repo-check
    - --ephemeral
    - --json  # every step for the transcript, and the tokens at the end
    - "-"  # the brief is on standard input

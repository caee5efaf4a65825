# Claude Code as the proposer. Mix it into a config: `extends: [default, claude-code]`.
proposer:
  backend: command
  env: [ANTHROPIC_API_KEY]
  command:
    - claude
    - --print
    - --bare  # no hooks, plugins, memory or keychain; the key comes from the variable
    - --tools=Bash,Read,Edit  # all that it has: no WebSearch, no WebFetch
    - --allowedTools=Bash,Read,Edit
    - --permission-mode=dontAsk
    - --strict-mcp-config
    - --no-session-persistence
    - --output-format=stream-json  # every step for the transcript, and the tokens at the end
    - --verbose  # stream-json needs it

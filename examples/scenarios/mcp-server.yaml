policy: ../policies/mcp-server.yaml
scenarios:
  - name: a runaway agent stops at 60 tool calls in any minute
    steps:
      - { request: POST /mcp, as: { sub: alice }, tool: search, times: 100, every: 500ms, expect: { allowed: 60 } }
      - { request: POST /mcp, as: { sub: alice }, body: '{"jsonrpc":"2.0","id":1,"method":"tools/list"}', expect: allowed }
      - { request: POST /mcp, as: { sub: alice }, tool: search, at: 60s, times: 2, expect: { allowed: 1, retry_after: 1 } }

  - name: a batch is admitted or refused whole
    steps:
      - { request: POST /mcp, as: { sub: bob }, tool_calls: 61, expect: { status: 400, retry_after: 0 } }
      - { request: POST /mcp, as: { sub: bob }, tool_calls: 30, expect: allowed }
      - { request: POST /mcp, as: { sub: bob }, tool_calls: 40, at: 10s, expect: { status: 429, remaining: 30, retry_after: 50 } }
      - { request: POST /mcp, as: { sub: bob }, tool_calls: 40, at: 59s, expect: refused }
      - { request: POST /mcp, as: { sub: bob }, tool_calls: 40, at: 60s, expect: allowed }

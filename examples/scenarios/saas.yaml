policy: ../policies/saas.yaml
scenarios:
  - name: one monthly quota covers two classes, and ends with the month
    start: 2027-01-31T23:00:00Z
    steps:
      - { request: GET /v1/items, as: { sub: alice }, times: 999, every: 1s, expect: allowed }
      - { request: POST /v1/completions, as: { sub: alice }, times: 2, at: 59m59s, expect: { allowed: 1, limit_name: monthly_quota, retry_after: 1 } }
      - { request: GET /v1/items, as: { sub: alice }, at: 1h, expect: allowed }

  - name: a burst of 100, then five a second
    steps:
      - { request: GET /v1/items, as: { sub: alice }, times: 101, expect: { allowed: 100 } }
      - { request: GET /v1/items, as: { sub: alice }, at: 1s, times: 6, expect: { allowed: 5 } }

  - name: a response is charged what it cost, even past the budget
    steps:
      - { request: POST /v1/completions, as: { sub: bob }, times: 3, response: { cost: 30000 }, expect: { allowed: 2, limit_name: tokens } }

  - name: five failed logins block the sixth, and good ones cost nothing
    steps:
      - { request: POST /login, as: { host: app.example.com }, times: 20, expect: allowed }
      - { request: POST /login, as: { host: app.example.com }, times: 6, response: { status: 401 }, expect: { allowed: 5, retry_after: 900 } }

  - name: of a hundred guesses at once, five get through
    steps:
      - { request: POST /login, as: { host: app.example.com }, times: 100, response: { status: 401, after: 1s }, expect: { allowed: 5 } }

  - name: a priced tool, and the operator's word on callers
    steps:
      - { request: POST /mcp, as: { sub: carol }, tool: list_documents, times: 13, expect: { allowed: 12, status: 200, reason: over_limit } }
      - { request: GET /v1/items, as: { sub: dave, org_id: acme }, expect: { tier: enterprise } }
      - { request: GET /anything, as: { sub: mallory }, expect: { reason: suspended } }
      - { request: GET /v1/items, as: { ip: 198.51.100.7 }, times: 400, expect: allowed }

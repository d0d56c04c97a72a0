# Edit this while the demo runs. A change applies within two seconds.
domain: demo

identity:
  jwt:
    - { issuer: demo, audiences: [api], jwks: "http://sample:9000/jwks" }

classes:
  api:
    routes: [/*]
    anonymous: visitors
    limits:
      - { per: sub, limit: 5, window: 1m }

  mcp:
    routes: [POST /mcp]
    anonymous: visitors
    refusal: jsonrpc
    limits:
      - { per: sub, counts: tools/call, limit: 10, window: 1m }

  visitors:
    limits:
      - { per: ip, limit: 3, window: 1m }

# Words that YAML 1.1 would take for something else, and text that could end a quote or a comment.
domain: "on\n#: \"x"
identity:
  jwt: [{ issuer: "no", audiences: ["1e3", "0x10", "~"], jwks: "https://[::1]:8443/keys?a=b" }]
  claims: { team: "cognito:groups or a.b" }
  metadata: { namespace: own }
  ip: { trusted_hops: 2 }
classes: { api: { routes: [/*], limits: [{ per: ip, limit: 1, window: 1s, charge: { metadata: { namespace: n, key: "y" } } }] } }

package ticket_test

import (
	"envoy-rls/store"
)

// The tickets here were taken from replies of `envoy-rls serve`, with this policy and this key secret. Never write
// them anew: when the format grows, add another set.

const pinnedSecret = "the secret of the pinned tickets"

const pinnedPolicy = `
domain: d
defaults: { window: 1h }
identity:
  jwt: [{ issuer: one, audiences: api, jwks: keys.json }]
usage: GET /usage
classes:
  slots: { routes: /slots, anonymous: visitors, limits: [{ per: sub, in_flight: 2 }] }
  charges:
    routes: [/charges, /usage]
    anonymous: visitors
    limits:
      - { per: sub, name: tokens, limit: 1000, charge: { header: x-cost } }
      - { per: sub, name: failures, limit: 10, charge: { status: [401] } }
  tools:
    routes: /tools
    anonymous: visitors
    tools: { search: 5 }
    limits:
      - { per: sub, name: requests, limit: 100 }
      - { per: sub, name: calls, counts: tools/call, limit: 60 }
  visitors: { guard: true, limits: [{ per: ip, limit: 3 }] }
`

// pinnedTickets are for GET requests from 192.0.2.1.
type pinnedTickets struct {
	// slot, charge, body and usage are Admit's for alice, on /slots, /charges, /tools and /usage.
	slot, charge, body, usage string
	// guard is Guard's on /tools.
	guard string
	// lease is the one in slot.
	lease store.Lease
}

// envelopeTickets are from the release e9bf88a. They name a class and a caller.
var envelopeTickets = pinnedTickets{
	lease: 0x23e8f3491eff81f1,
	slot: "AQAAAAAAAAAAAAEAAAAAAAAAAAAAAAAAAAAA_yNAAQDUQAAj6PNJHv-B8QFkAAtyb3V0ZV9jbGFzcwVzbG90cw5yZW1vdGVfYWRk" +
		"cmVzcwkxOTIuMC4yLjEDc3ViBWFsaWNl",
	charge: "AQAAAAAAAAAAAAEAAAAAAAAACgAAAAAAAAAKAAZj_BBCx7IAAAAAAAAAAAFkCGZhaWx1cmVzC3JvdXRlX2NsYXNzB2NoYXJnZXMO" +
		"cmVtb3RlX2FkZHJlc3MJMTkyLjAuMi4xA3N1YgVhbGljZQ",
	body: "AQAAAAAAAAAAAAEAAAAAAAAAZAAAAAAAAABjAAZj_ObWb0YAAAAAAAAAAAFkCHJlcXVlc3RzC3JvdXRlX2NsYXNzBXRvb2xzDnJl" +
		"bW90ZV9hZGRyZXNzCTE5Mi4wLjIuMQNzdWIFYWxpY2U",
	usage: "AQABAAAAAAAAAAEAAAAAAAAACgAAAAAAAAAKAAZj_BBCzk4AAAAAAAAAAAFkCGZhaWx1cmVzC3JvdXRlX2NsYXNzB2NoYXJnZXMO" +
		"cmVtb3RlX2FkZHJlc3MJMTkyLjAuMi4xA3N1YgVhbGljZQ",
	guard: "AQAAAAAAAAAAAAEAAAAAAAAAAAAAAAAAAAAA_yNAAQDUQAAAAAAAAAAAAAFkAAtyb3V0ZV9jbGFzcwV0b29scw5yZW1vdGVfYWRk" +
		"cmVzcwkxOTIuMC4yLjE",
}

// messageTickets are from the first version whose envelope holds a protobuf message. They name buckets.
var messageTickets = pinnedTickets{
	lease: 0xd8d66e3319a8c473,
	slot: "AQAAAAAAAAAAAAEAAAAAAAAAAAAAAAAAAAAA_yNAAQDUQADY1m4zGajEcwFkAAtyb3V0ZV9jbGFzcwVzbG90cxByb3V0ZV9jbGFz" +
		"cy5hbHNvAA5yZW1vdGVfYWRkcmVzcwkxOTIuMC4yLjEDc3ViBWFsaWNlDnRpY2tldC5tZXNzYWdloQEKAWQSWwoQ3HIc3-iWVeLr" +
		"MhtwCdrw9RIDc3ViIAIyIwoVZDpzbG90czpzdWJfaW5fZmxpZ2h0EgRzdWIKGAcg4NQDOhsKBXNsb3RzEg1zdWJfaW5fZmxpZ2h0" +
		"GgNzdWIZc8SoGTNu1tggASoeCgVzbG90cxIFc2xvdHMiB3Byb2JsZW0qBWxvY2FsMgsggIDRhpCA0JH_AToHYWxsb3dlZA",
	charge: "AQAAAAAAAAAAAAEAAAAAAAAACgAAAAAAAAAKAAZj_BBS-QYAAAAAAAAAAAFkCGZhaWx1cmVzC3JvdXRlX2NsYXNzB2NoYXJnZXMQ" +
		"cm91dGVfY2xhc3MuYWxzbwAOcmVtb3RlX2FkZHJlc3MJMTkyLjAuMi4xA3N1YgVhbGljZQ50aWNrZXQubWVzc2FnZYQCCgFkElsK" +
		"EDJ9GP-4HKYiqI6IbmnyDocSA3N1YiDoBzIdChBkOmNoYXJnZXM6dG9rZW5zEgRzdWIKIIDd2wE6IAoHY2hhcmdlcxIGdG9rZW5z" +
		"GgNzdWIyCAoGeC1jb3N0EloKELobvoGosaQ6JQFvt0oHI3ISA3N1YiAKMh8KEmQ6Y2hhcmdlczpmYWlsdXJlcxIEc3ViCiCA3dsB" +
		"Oh4KB2NoYXJnZXMSCGZhaWx1cmVzGgNzdWIyBCICkQMgASoiCgdjaGFyZ2VzEgdjaGFyZ2VzIgdwcm9ibGVtKgVsb2NhbDIXCghm" +
		"YWlsdXJlcxAKGAoghvLLgsH_mAM6B2FsbG93ZWQ",
	body: "AQAAAAAAAAAAAAEAAAAAAAAAZAAAAAAAAABjAAZj_ObmoRYAAAAAAAAAAAFkCHJlcXVlc3RzC3JvdXRlX2NsYXNzBXRvb2xzEHJv" +
		"dXRlX2NsYXNzLmFsc28ADnJlbW90ZV9hZGRyZXNzCTE5Mi4wLjIuMQNzdWIFYWxpY2UOdGlja2V0Lm1lc3NhZ2WpAQoBZBJgChCX" +
		"T87E7UH7IPvNGXOPPuyXEgNzdWIgPDIkCg1kOnRvb2xzOmNhbGxzEg5zdWIKdG9vbHMvY2FsbCCA3dsBOh8KBXRvb2xzEgVjYWxs" +
		"cxoDc3ViKgp0b29scy9jYWxsIAEqHgoFdG9vbHMSBXRvb2xzIgdwcm9ibGVtKgVsb2NhbDIXCghyZXF1ZXN0cxBkGGMglsKat87_" +
		"mAM6B2FsbG93ZWQ",
	usage: "AQABAAAAAAAAAAEAAAAAAAAACgAAAAAAAAAKAAZj_BBTBagAAAAAAAAAAAFkCGZhaWx1cmVzC3JvdXRlX2NsYXNzB2NoYXJnZXMQ" +
		"cm91dGVfY2xhc3MuYWxzbwAOcmVtb3RlX2FkZHJlc3MJMTkyLjAuMi4xA3N1YgVhbGljZQ50aWNrZXQubWVzc2FnZYYCCgFkElsK" +
		"EDJ9GP-4HKYiqI6IbmnyDocSA3N1YiDoBzIdChBkOmNoYXJnZXM6dG9rZW5zEgRzdWIKIIDd2wE6IAoHY2hhcmdlcxIGdG9rZW5z" +
		"GgNzdWIyCAoGeC1jb3N0EloKELobvoGosaQ6JQFvt0oHI3ISA3N1YiAKMh8KEmQ6Y2hhcmdlczpmYWlsdXJlcxIEc3ViCiCA3dsB" +
		"Oh4KB2NoYXJnZXMSCGZhaWx1cmVzGgNzdWIyBCICkQMgASoiCgdjaGFyZ2VzEgdjaGFyZ2VzIgdwcm9ibGVtKgVsb2NhbDIXCghm" +
		"YWlsdXJlcxAKGAogqIvMgsH_mAM6B2FsbG93ZWRAAQ",
	guard: "AQAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA_yNAAQDUQAAAAAAAAAAAAAFkAAtyb3V0ZV9jbGFzcwV0b29scxByb3V0ZV9jbGFz" +
		"cy5hbHNvAA5yZW1vdGVfYWRkcmVzcwkxOTIuMC4yLjEOdGlja2V0Lm1lc3NhZ2WLAQoBZBJNChAWA7iocXqiuFz2jyDek0lwEgJp" +
		"cCADMhwKEGQ6dmlzaXRvcnM6aXBfMWgSA2lwCiCA3dsBOhUKCHZpc2l0b3JzEgVpcF8xaBoCaXAqIQoIdmlzaXRvcnMSBXRvb2xz" +
		"Igdwcm9ibGVtKgVsb2NhbDILIICA0YaQgNCR_wE6B2FsbG93ZWQ",
}

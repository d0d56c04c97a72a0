// Package e2e tests the built binary behind real Envoy, with real Redis, on loopback.
//
// Most tests call start, which gives them a stack: an Envoy in front of an upstream, and two replicas that share a
// Redis. They run on the oldest and the newest Envoy. Those that fill the machine, or depend on the store's real
// timeout, do not call t.Parallel, and so run beside no other.
//
// The rig has no tests of its own:
//
//	rig_main_test.go     builds the programs, and runs a test on both Envoys
//	rig_stack_test.go    starts a stack, changes its policy, and looks into its store
//	rig_envoy_test.go    generates Envoy's configuration, starts Envoy, and reads its statistics
//	rig_replica_test.go  starts and signals replicas, and reads their metrics and events
//	rig_request_test.go  sends requests through Envoy, and checks the responses
//	rig_policy_test.go   has the issuers, policies and bodies that several files use
//
// What is decided:
//
//	limits_test.go     windows, slots, tiers and costs
//	identity_test.go   tokens, claims, addresses and the guard
//	mcp_test.go        tool calls, and the bodies that hold them
//	agent_test.go      a real MCP client and server
//	publicapi_test.go  the reference policy for a public API
//	ticket_test.go     what Envoy carries from one stage to the next
//	ratelimit_test.go  the same answers as envoyproxy/ratelimit, if RATELIMIT_BIN names it
//
// How it is set up and run:
//
//	gateways_test.go    an operator's own Envoy configuration, and Istio
//	serve_test.go       one replica's flags, endpoints and reloads
//	output_test.go      logs and events that cannot be written
//	monitoring_test.go  alerts, the dashboard and traces
//	replay_test.go      replay, report and counts, on what a live stack wrote
//	release_test.go     beside the last release, as in a rolling upgrade
//	examples_test.go    the compose example and the demo
//	helm_test.go        the chart
//
// When things go wrong:
//
//	outage_test.go     Redis stalls, restarts or fills up
//	cluster_test.go    a spent caller on a Redis Cluster
//	replica_*_test.go  replicas freeze, die, come and go
//	flood_*_test.go    one caller tries to crowd out the others
//	faults_*_test.go   faults in a random order under load; faults_test.go explains the suite
//
// The folders beside them need no Envoy. cli has scripts for the command line, schema validates policies against
// policy.schema.json, and istio checks generated configuration with mesh, the stand-in for Istio's control plane.
package e2e

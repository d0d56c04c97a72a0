package generate

import (
	"fmt"
	"strings"
)

// uploadNote is for an Envoy whose routes and bootstrap are not ours.
const uploadNote = `Envoy holds each body that a limit reads, and these filters cannot end one that stalls.
If no route takes long uploads or streaming requests, set request_timeout on the HTTP connection manager.
To bound their memory too, see what ` + "`envoy-rls generate envoy`" + ` prints for routes and overload_manager.`

type snippet struct {
	Filters     []message          `yaml:"http_filters"`
	VirtualHost map[string]message `yaml:"typed_per_filter_config,omitempty"`
	Clusters    []message          `yaml:"clusters"`
}

// Filters returns the filters and clusters to paste into an Envoy that exists.
func Filters(o Options) ([]byte, error) {
	parts := snippet{Filters: messages(o.wholeChain()), Clusters: messages(o.clusters())}
	notes := []string{
		o.heading("filters"), "",
		"Put http_filters before the router, in this order, and after your own cors filter if you have one.",
		"Put clusters among your clusters.",
	}
	if policy := o.corsPolicy(); policy != nil {
		parts.VirtualHost = map[string]message{filterCORS: {policy[filterCORS]}}
		notes = append(notes, "Put typed_per_filter_config on each virtual host.")
	}
	notes = append(notes, "", "A filter cannot set these, so set them yourself. On the HTTP connection manager:")
	if source := o.Chain.Identity.IP; source.Resolved {
		notes = append(notes, "  use_remote_address: true", fmt.Sprint("  xff_num_trusted_hops: ", source.TrustedHops))
	}
	notes = append(notes,
		"  normalize_path: true",
		"  merge_slashes: true",
		fmt.Sprintf("  http2_protocol_options: { max_concurrent_streams: 100, initial_stream_window_size: %d }", bufferLimit),
		fmt.Sprintf("On the listener, per_connection_buffer_limit_bytes of at most %d, as its default is.", bufferLimit),
		"In a layer of layered_runtime, http.max_requests_per_io_cycle: 1.")
	notes = append(notes, "", uploadNote)
	return render(strings.Join(notes, "\n"), parts)
}

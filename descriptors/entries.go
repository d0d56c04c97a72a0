package descriptors

// The entries that a gateway sends for a class domain.
const (
	EntryRouteClass    = "route_class"
	EntryHost          = "host"
	EntryMethod        = "method"
	EntryPath          = "path"
	EntryRemoteAddress = "remote_address"
	EntryForwardedIP   = "forwarded_ip"
	EntryAuthorization = "authorization"

	EntryIssuer    = "iss"
	EntrySubject   = "sub"
	EntryTokenID   = "token_id"
	EntryClientID  = "client_id"
	EntryOrgID     = "org_id"
	EntryOwnerID   = "owner_id"
	EntryTrustTier = "trust_tier"
)

// Entry is one fact about a request. Its value may be any bytes.
type Entry struct {
	Key, Value string
}

// Entries is a descriptor's facts, in the order sent.
type Entries []Entry

// Get returns the first value of key that is not empty.
func (entries Entries) Get(key string) string {
	for i := range entries {
		if entries[i].Key == key && entries[i].Value != "" {
			return entries[i].Value
		}
	}
	return ""
}

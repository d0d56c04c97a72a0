package descriptors

import (
	"cmp"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"envoy-rls/internal/yamlread"
	"envoy-rls/jwtclaims"
)

var (
	defaultClaims = map[string][]jwtclaims.Path{
		EntryIssuer: {{"iss"}}, EntrySubject: {{"sub"}}, EntryTokenID: {{"jti"}}, EntryClientID: {{"client_id"}, {"azp"}},
		EntryOrgID: {{"org_id"}}, EntryOwnerID: {{"owner_id"}}, EntryTrustTier: {{"trust_tier"}},
	}
	reservedEntries = []string{
		EntryIssuer, EntryRouteClass, EntryHost, EntryMethod, EntryPath, EntryRemoteAddress, EntryForwardedIP, EntryAuthorization,
		EntryChain, EntryStage, EntryStatus, EntryAuthError, EntryHasAuthorization, EntryOddAuthorization, KeyLease, KeyGuarded, KeyCharge,
		PerIP, PerAll, PerSoftware, PerRedirectHost, "or", "and",
	}
	validEntry  = regexp.MustCompile(`^[a-z][a-z0-9_]{0,63}$`)
	validHeader = regexp.MustCompile(`^[a-z0-9_-]+$`)
	// These names go into Envoy's format strings and expressions.
	validMetadataName = regexp.MustCompile(`^[\w./@-]+$`)
)

// maxOwnEntries keeps a descriptor within what the service accepts.
const maxOwnEntries = 32

func parseIdentity(node yamlread.Node) Identity {
	fields := node.Fields(identityKeys...)
	identity := Identity{
		RejectInvalid: fields.Get("reject_invalid").Bool(true),
		Metadata:      parseMetadataKey(fields.Get("metadata")),
		IP:            parseIPSource(fields.Get("ip")),
	}
	for _, item := range fields.Get("jwt").Items() {
		issuer := parseIssuer(item)
		if slices.ContainsFunc(identity.Issuers, func(other jwtclaims.Issuer) bool { return other.Name == issuer.Name }) {
			item.Errorf("the issuer %q is listed twice: put all its audiences in one item", issuer.Name)
		}
		identity.Issuers = append(identity.Issuers, issuer)
	}
	if len(identity.Issuers) == 0 {
		fields.Forbid("it needs identity.jwt", "reject_invalid")
	}
	slices.SortFunc(identity.Issuers, func(a, b jwtclaims.Issuer) int { return cmp.Compare(a.Name, b.Name) })

	claims := maps.Clone(defaultClaims)
	for _, pair := range fields.Get("claims").Pairs() {
		claims[parseEntryName(pair.Key)] = parseClaimPaths(pair.Value.Required("org.id"))
	}
	for _, entry := range slices.Sorted(maps.Keys(claims)) {
		identity.Claims = append(identity.Claims, jwtclaims.Source{Entry: entry, Paths: claims[entry]})
	}
	for _, pair := range fields.Get("headers").Pairs() {
		if claims[pair.Name] != nil {
			pair.Key.Errorf("%s is a verified claim, which a header must not fill: choose another name", pair.Name)
		}
		identity.Headers = append(identity.Headers, HeaderSource{parseEntryName(pair.Key), parseHeaderName(pair.Value.Required("x-api-key"))})
	}
	slices.SortFunc(identity.Headers, func(a, b HeaderSource) int { return cmp.Compare(a.Entry, b.Entry) })
	if len(claims)-len(defaultClaims)+len(identity.Headers) > maxOwnEntries {
		node.Errorf("identity names more than %d entries of its own: keep those that limits use", maxOwnEntries)
	}
	return identity
}

func parseIssuer(node yamlread.Node) jwtclaims.Issuer {
	fields := node.Fields(issuerKeys...)
	var issuer jwtclaims.Issuer
	issuer.Name, _ = fields.Get("issuer").Required("https://auth.example.com").Word()
	audiences := fields.Get("audiences").Required("[api]")
	for _, item := range audiences.Items() {
		audience, _ := item.Word()
		issuer.Audiences = append(issuer.Audiences, audience)
	}
	if audiences.Present() && (len(issuer.Audiences) == 0 || slices.Contains(issuer.Audiences, "")) {
		audiences.Errorf("audiences must name the aud of your tokens, or tokens meant for other services would count")
	}
	slices.Sort(issuer.Audiences)

	keys := fields.Get("jwks").Required("https://auth.example.com/.well-known/jwks.json")
	location, _ := keys.Word()
	if file := strings.TrimPrefix(location, "file://"); !strings.Contains(file, "://") {
		if !filepath.IsAbs(file) {
			file = filepath.Join(filepath.Dir(node.Place().File), file)
		}
		issuer.KeysFile, _ = filepath.Abs(file)
		if _, err := os.Stat(file); err != nil && location != "" {
			keys.Warnf("there is no file %s here: a URL starts with https://", file)
		}
		return issuer
	}
	if u, err := url.Parse(location); err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || u.User != nil {
		keys.Errorf("jwks must be an https:// or http:// URL without a password, or a file's path")
	}
	issuer.KeysURL = location
	return issuer
}

func parseEntryName(key yamlread.Node) string {
	name := key.Text()
	if !validEntry.MatchString(name) {
		key.Errorf("%q cannot name an entry: use lower-case letters, digits and _", name)
	} else if slices.Contains(reservedEntries, name) {
		key.Errorf("%s has a meaning of its own: choose another name", name)
	}
	return name
}

// parseClaimPaths reads "a.b or c". A URL is one claim despite its dots, and elsewhere \. is a plain dot.
func parseClaimPaths(node yamlread.Node) (paths []jwtclaims.Path) {
	text, ok := node.Word()
	if !ok {
		return []jwtclaims.Path{}
	}
	for claim := range strings.SplitSeq(strings.Join(strings.Fields(text), " "), " or ") {
		path := jwtclaims.Path{claim}
		if !strings.Contains(claim, "://") || strings.Contains(claim, `\.`) {
			path = strings.Split(strings.ReplaceAll(claim, `\.`, "\x00"), ".")
		}
		for i := range path {
			if path[i] = strings.ReplaceAll(path[i], "\x00", "."); !validClaim.MatchString(path[i]) {
				node.Errorf("%q is not a claim: write its name, dotted if nested, or several joined by or", claim)
			}
		}
		paths = append(paths, path)
	}
	return paths
}

var validClaim = regexp.MustCompile(`^[\w./:@#$~+-]+$`)

func parseHeaderName(node yamlread.Node) string {
	name, ok := node.Word()
	if name = strings.ToLower(name); ok && !validHeader.MatchString(name) {
		node.Errorf("%q is not a header's name: write one such as x-api-key", name)
	}
	return name
}

func parseMetadataKey(node yamlread.Node) MetadataKey {
	if !node.Present() {
		return MetadataKey{}
	}
	fields := node.Fields(metadataKeys...)
	read := func(node yamlread.Node) string {
		name, ok := node.Word()
		if ok && !validMetadataName.MatchString(name) {
			node.Errorf("%q cannot name metadata: use letters, digits and _ . / @ -", name)
		}
		return name
	}
	return MetadataKey{read(fields.Get("namespace").Required("envoy.filters.http.ext_authz")), read(fields.Get("key"))}
}

func parseIPSource(node yamlread.Node) IPSource {
	fields := node.Fields(ipKeys...)
	hops := fields.Get("trusted_hops")
	source := IPSource{Resolved: hops.Present(), TrustedHops: int(hops.Int(0, 16)), Header: parseHeaderName(fields.Get("header"))}
	if source.Header != "" {
		fields.Forbid("the address comes from either trusted_hops or header", "trusted_hops")
	}
	if source.Header == "x-forwarded-for" || source.Header == "forwarded" {
		fields.Get("header").Errorf("%s is a list that callers can add to: write trusted_hops with the number of your proxies", source.Header)
	}
	return source
}

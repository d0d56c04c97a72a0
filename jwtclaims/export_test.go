package jwtclaims

// AwaitFetches returns once the fetches that are running have ended.
func (v *Verifier) AwaitFetches() {
	for _, keys := range v.issuers {
		keys.mu.Lock()
		fetching := keys.fetching
		keys.mu.Unlock()
		if fetching != nil {
			<-fetching
		}
	}
}

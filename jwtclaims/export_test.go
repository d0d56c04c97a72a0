package jwtclaims

// AwaitFetches returns once the fetches that are running have ended.
func (v *Verifier) AwaitFetches() {
	for _, source := range v.issuers {
		source.mu.Lock()
		fetching := source.fetching
		source.mu.Unlock()
		if fetching != nil {
			<-fetching
		}
	}
}

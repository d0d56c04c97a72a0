package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"envoy-rls/test/sample"
)

// chapter shows one thing that the policy does.
type chapter struct {
	title  string
	visits []visit
}

// visit is some equal requests, and the status that the policy promises for each.
type visit struct {
	label string
	token string
	// toolCalls makes it a request to /mcp with so many calls.
	toolCalls int
	statuses  []int
}

func (d *demo) chapters() []chapter {
	token := func(user string) string { return d.issuer.Token(jwt.MapClaims{"sub": user}) }
	forged := sample.NewIssuer("demo").Token(jwt.MapClaims{"sub": "bob"})
	return []chapter{{
		title: "Each user gets 5 requests in any minute, whichever token they use.",
		visits: []visit{
			{label: "alice", token: token("alice"), statuses: []int{200, 200, 200}},
			{label: "alice, new token", token: token("alice"), statuses: []int{200, 200, 429}},
			{label: "bob", token: token("bob"), statuses: []int{200}},
		},
	}, {
		title: "A forged token costs bob nothing. It is charged to its address, which gets 3.",
		visits: []visit{
			{label: "forged", token: forged, statuses: []int{401, 401, 401, 429}},
		},
	}, {
		title: "On /mcp each user gets 10 tool calls, however they are batched.",
		visits: []visit{
			{label: "batch of 11", token: token("carol"), toolCalls: 11, statuses: []int{400}},
			{label: "batch of 6", token: token("carol"), toolCalls: 6, statuses: []int{200, 429}},
			{label: "batch of 4", token: token("carol"), toolCalls: 4, statuses: []int{200}},
		},
	}}
}

func (d *demo) tour() error {
	for _, chapter := range d.chapters() {
		fmt.Printf("\n%s\n", chapter.title)
		for _, v := range chapter.visits {
			for _, status := range v.statuses {
				if err := d.show(v, status); err != nil {
					return err
				}
			}
		}
	}
	fmt.Println("\nTo send requests yourself: make demo-up")
	return nil
}

// show sends one of the visit's requests, and prints the answer.
func (d *demo) show(v visit, wantStatus int) error {
	request, err := v.newRequest(d.gateway)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+v.token)
	client := http.Client{Timeout: 10 * time.Second}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}

	fmt.Printf("  %-17s %-4s %-7s %d  RateLimit-Remaining: %s\n",
		v.label, request.Method, request.URL.Path, response.StatusCode, response.Header.Get("RateLimit-Remaining"))
	if response.StatusCode != wantStatus {
		return fmt.Errorf("the policy promises %d here: %s", wantStatus, body)
	}
	if wantStatus == http.StatusTooManyRequests || wantStatus == http.StatusBadRequest {
		printRefusal(response.Header, body)
	}
	return nil
}

func (v visit) newRequest(gateway string) (*http.Request, error) {
	if v.toolCalls == 0 {
		return http.NewRequest(http.MethodGet, "http://"+gateway+"/hello", nil)
	}
	body := strings.NewReader(sample.ToolCalls("hello", v.toolCalls))
	return http.NewRequest(http.MethodPost, "http://"+gateway+"/mcp", body)
}

func printRefusal(headers http.Header, body []byte) {
	for _, name := range []string{"RateLimit-Limit", "RateLimit-Reset", "Retry-After"} {
		if value := headers.Get(name); value != "" {
			fmt.Printf("%38s%s: %s\n", "", name, value) // It lines up under RateLimit-Remaining.
		}
	}
	fmt.Printf("    %s\n", body)
}

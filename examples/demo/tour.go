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

// visit is some equal requests, and the status that the policy promises for each.
type visit struct {
	label, token, body string
	statuses           []int
}

func (d *demo) tour() error {
	token := func(user string) string { return d.issuer.Token(jwt.MapClaims{"sub": user}) }
	forged := sample.NewIssuer("demo").Token(jwt.MapClaims{"sub": "bob"})
	chapters := []struct {
		title  string
		visits []visit
	}{
		{"Each user gets 5 requests in any minute, whichever token they use.", []visit{
			{"alice", token("alice"), "", []int{200, 200, 200}},
			{"alice, new token", token("alice"), "", []int{200, 200, 429}},
			{"bob", token("bob"), "", []int{200}},
		}},
		{"A forged token costs bob nothing. It is charged to its address, which gets 3.", []visit{
			{"forged", forged, "", []int{401, 401, 401, 429}},
		}},
		{"On /mcp each user gets 10 tool calls, however they are batched.", []visit{
			{"batch of 11", token("carol"), sample.ToolCalls("hello", 11), []int{400}},
			{"batch of 6", token("carol"), sample.ToolCalls("hello", 6), []int{200, 429}},
			{"batch of 4", token("carol"), sample.ToolCalls("hello", 4), []int{200}},
		}},
	}
	for _, chapter := range chapters {
		fmt.Printf("\n%s\n", chapter.title)
		for _, v := range chapter.visits {
			for _, status := range v.statuses {
				if err := d.send(v, status); err != nil {
					return err
				}
			}
		}
	}
	fmt.Println("\nTo send requests yourself: make demo-up")
	return nil
}

func (d *demo) send(v visit, want int) error {
	method, path := http.MethodGet, "/hello"
	if v.body != "" {
		method, path = http.MethodPost, "/mcp"
	}
	request, err := http.NewRequest(method, "http://"+d.gateway+path, strings.NewReader(v.body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+v.token)
	response, err := (&http.Client{Timeout: 10 * time.Second}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	fmt.Printf("  %-17s %-4s %-7s %d  RateLimit-Remaining: %s\n", v.label, method, path, response.StatusCode, response.Header.Get("RateLimit-Remaining"))
	if response.StatusCode != want {
		return fmt.Errorf("the policy promises %d here: %s", want, body)
	}
	if want == http.StatusTooManyRequests || want == http.StatusBadRequest {
		for _, name := range []string{"RateLimit-Limit", "RateLimit-Reset", "Retry-After"} {
			if value := response.Header.Get(name); value != "" {
				fmt.Printf("%38s%s: %s\n", "", name, value)
			}
		}
		fmt.Printf("    %s\n", body)
	}
	return nil
}

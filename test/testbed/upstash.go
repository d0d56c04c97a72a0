package testbed

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/redis/go-redis/v9"
)

// StartRESTFront serves the part of Upstash's REST protocol that posts one command as a JSON array.
// It passes the commands on to server, and returns its own URL.
func StartRESTFront(t testing.TB, server *Redis, token string) string {
	t.Helper()
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := func(status int, field string, value any) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(map[string]any{field: value})
		}
		if r.Header.Get("Authorization") != "Bearer "+token {
			answer(http.StatusUnauthorized, "error", "WRONGPASS invalid password")
			return
		}
		var command []any
		if err := json.NewDecoder(r.Body).Decode(&command); err != nil || len(command) == 0 {
			answer(http.StatusBadRequest, "error", "ERR failed to parse command")
			return
		}
		result, err := server.Client.Do(r.Context(), command...).Result()
		if err != nil && !errors.Is(err, redis.Nil) {
			answer(http.StatusBadRequest, "error", err.Error())
			return
		}
		if r.Header.Get("Upstash-Encoding") == "base64" {
			result = encodeStrings(result)
		}
		answer(http.StatusOK, "result", result)
	}))
	t.Cleanup(front.Close)
	return front.URL
}

// encodeStrings leaves the status OK as it is, as Upstash does.
func encodeStrings(result any) any {
	switch value := result.(type) {
	case string:
		if value != "OK" {
			return base64.StdEncoding.EncodeToString([]byte(value))
		}
	case []any:
		for i := range value {
			value[i] = encodeStrings(value[i])
		}
	}
	return result
}

package body

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"envoy-rls/test/testbed"
)

var registrationCases = []struct {
	body string
	want Registration
}{
	{body: `{"software_id":" ID ","client_name":"name"}`, want: Registration{Software: "id"}},
	{body: `{"software_id":"","Client_Name":"Name"}`, want: Registration{Software: "name"}},
	{body: `{"software_id":"a","softwareid":""}`, want: Registration{Software: "a"}},
	{
		body: `{"client_name":"` + strings.Repeat("a", 1000) + `"}`,
		want: Registration{Software: "41edece42d63e8d9bf515a9ba6932e1c20cbc9f5a5d134645adb5db1b9737ea3"},
	},
	{
		body: `{"redirect_uris":["https://A.example./x","https://a.example:8443","app://b.example","com.app:/cb"]}`,
		want: Registration{RedirectHosts: []string{"a.example", "b.example"}},
	},
	{
		body: `{"redirect_uris":["http://localhost:1","http://[::1]/","http://127.0.0.9","http://app.localhost"]}`,
		want: Registration{},
	},
	{
		body: `{"redirect_uris":"https://a.example","redirect_uris":["https:b.example","https://c.example\\@x"],"a":}`,
		want: Registration{Software: "?", RedirectHosts: []string{"a.example", "?"}},
	},
	{body: `{"x":NaN,"client_name":"a"}`, want: Registration{Software: "?", RedirectHosts: []string{"?"}}},
	{body: `[1]`, want: Registration{}},
	{body: `{"client_name":7}`, want: Registration{}},
}

func TestReadRegistration(t *testing.T) {
	for _, c := range registrationCases {
		got, err := ReadRegistration(&Request{Content: []byte(c.body)})
		testbed.Equal(t, c.body, err, nil)
		if !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", c.body, got, c.want)
		}
	}
}

func FuzzReadRegistration(f *testing.F) {
	for _, c := range registrationCases {
		f.Add([]byte(c.body))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		got, err := ReadRegistration(&Request{Content: text})
		if err != nil {
			return
		}
		var reference struct {
			URIs []string `json:"redirect_uris"`
		}
		if err := json.Unmarshal(text, &reference); err != nil {
			return
		}
		for _, uri := range reference.URIs {
			host := publicHost(beforeNUL(uri))
			if host != "" && !slices.Contains(got.RedirectHosts, host) {
				t.Errorf("%q lacks the host %q", got, host)
			}
		}
	})
}

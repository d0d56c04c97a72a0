// Package page is the frame of the product's HTML pages. A page needs no other file, and runs no script.
package page

import (
	_ "embed" // For the frame.
	"html/template"

	"envoy-rls/internal/display"
)

//go:embed frame.html
var frame string

// Must builds a page from a template that defines "title" and "content".
func Must(content string) *template.Template {
	page := template.New("frame").Funcs(template.FuncMap{"number": display.Number})
	page = template.Must(page.Parse(frame))
	return template.Must(page.Parse(content))
}

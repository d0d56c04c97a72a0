package replay

import (
	_ "embed" // For the template.
	"io"

	"envoy-rls/internal/display/page"
)

//go:embed report.html
var reportTemplate string

var reportPage = page.Must(reportTemplate)

// WriteHTML writes one page that needs no other file.
func (r *Report) WriteHTML(w io.Writer) error { return reportPage.Execute(w, r) }

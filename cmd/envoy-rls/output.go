package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"envoy-rls/internal/display"
)

// output is how a command prints its result: for people, or with --json for programs.
type output struct {
	command *cobra.Command
	asJSON  bool
}

func (o *output) add(command *cobra.Command) {
	o.command = command
	command.Flags().BoolVar(&o.asJSON, "json", false, "print JSON")
}

func show[T any](o *output, result T, forPeople func(*page, T)) error {
	w := o.command.OutOrStdout()
	if o.asJSON {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(result)
	}
	p := page{table: tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	forPeople(&p, result)
	return p.table.Flush()
}

// page is text in which rows that follow one another are aligned. Whatever goes into it stays text.
type page struct {
	table *tabwriter.Writer
}

// Writes go to a buffer, and Flush has any error.
func (p *page) write(text string) { _, _ = io.WriteString(p.table, text+"\n") }

func (p *page) linef(format string, arguments ...any) {
	p.write(display.Text(fmt.Sprintf(format, arguments...)))
}

func (p *page) blank() { p.write("") }

func (p *page) row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = cmp.Or(display.Text(cell), "-")
	}
	p.write(strings.Join(shown, "\t"))
}

const timeLayout = "2006-01-02 15:04:05"

// inSeconds is empty for none.
func inSeconds(seconds int64) string {
	if seconds == 0 {
		return ""
	}
	return (time.Duration(seconds) * time.Second).String()
}

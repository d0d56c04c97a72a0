// Package load reads policies from YAML.
package load

import "envoy-rls/descriptors"

// File is a policy file's content.
type File = descriptors.File

// Policies reads and parses a file or a folder.
func Policies(path string) (*descriptors.Set, error) { return descriptors.Load(path) }

// ReadFiles reads a file, or a folder's policy files.
func ReadFiles(path string) ([]File, error) { return descriptors.ReadFiles(path) }

// Parse validates files as one set.
func Parse(files ...File) (*descriptors.Set, error) { return descriptors.Parse(files...) }

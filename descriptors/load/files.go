package load

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"envoy-rls/descriptors"
	"envoy-rls/internal/yamlread"
)

const (
	mebibyte = 1 << 20
	// maxFolderMiB bounds the files of one set together, since a reload holds them all, old and new.
	maxFolderMiB = 32
)

// Policies reads and parses a file or a folder.
func Policies(path string) (*descriptors.Set, error) {
	files, err := ReadFiles(path)
	if err != nil {
		return nil, err
	}
	return Parse(files...)
}

// ReadFiles reads a file, or a folder's *.yaml and *.yml.
func ReadFiles(path string) ([]File, error) {
	paths, err := policyPaths(path)
	if err != nil {
		return nil, err
	}
	files := make([]File, len(paths))
	size := 0
	for i, file := range paths {
		content, err := yamlread.ReadFile(file)
		if err != nil {
			return nil, err
		}
		size += len(content)
		if size > maxFolderMiB*mebibyte {
			return nil, fmt.Errorf("the files in %s are larger than %d MiB together", path, maxFolderMiB)
		}
		files[i] = File{Path: file, Content: content}
	}
	return files, nil
}

func policyPaths(path string) ([]string, error) {
	info, err := os.Stat(path)
	switch {
	case os.IsNotExist(err):
		return nil, fmt.Errorf("there is no policy file or folder at %s", path)
	case err != nil:
		return nil, err
	case !info.IsDir():
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		if isPolicyFile(entry) {
			paths = append(paths, filepath.Join(path, entry.Name()))
		}
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("the folder %s has no *.yaml or *.yml file", path)
	}
	return paths, nil
}

// isPolicyFile passes over names that start with a dot, which editors and Kubernetes leave beside the real ones.
func isPolicyFile(entry os.DirEntry) bool {
	if entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
		return false
	}
	extension := strings.ToLower(filepath.Ext(entry.Name()))
	return extension == ".yaml" || extension == ".yml"
}

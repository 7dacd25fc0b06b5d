package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/model/record"
)

// Load reads the run in a run folder, or in the run.json that dir names.
func Load(dir string) (record.Run, error) {
	path := filepath.Join(dir, runFile)
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		path = dir
	}
	var run record.Run
	err := ReadJSON(path, &run)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return record.Run{}, fmt.Errorf("%s holds no %s; name a run's own folder, such as one under %s or an experiment's trial-1", dir, runFile, Root)
	case err != nil:
		return record.Run{}, err
	case run.Outcome == "":
		return record.Run{}, fmt.Errorf("%s is not the record of a run; name a run's folder", path)
	}
	return run, nil
}

// ReadJSON reads a document, unless a later release wrote it in a newer schema.
func ReadJSON(path string, document any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", path, cause(err))
	}
	// A record that came with a ticket may have been through an editor.
	return decodeJSON(path, bytes.TrimPrefix(data, []byte("\ufeff")), document)
}

func decodeJSON(path string, data []byte, document any) error {
	var header struct{ Schema int }
	err := json.Unmarshal(data, &header)
	switch {
	case header.Schema > record.Schema:
		return fmt.Errorf("%s has schema %d and this rankwatch reads schema %d; open it with a newer release", path, header.Schema, record.Schema)
	case err == nil && header.Schema < 1:
		err = errors.New("it has no schema")
	case err == nil:
		err = json.Unmarshal(data, document)
	}
	if err != nil {
		return fmt.Errorf("%s is damaged, or not from rankwatch: %w", path, err)
	}
	return nil
}

// Latest returns the folder directly under root, which is usually Root, of the
// last run to start among those that keep accepts. A nil keep accepts all.
func Latest(root string, keep func(record.Run) bool) (dir string, err error) {
	new(refresher).refresh(root)
	root = usableRoot(root)
	entries, err := os.ReadDir(root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("cannot read %s: %w", root, cause(err))
	}
	var latest time.Time
	for _, entry := range entries {
		path := filepath.Join(root, entry.Name())
		run, err := Load(path)
		if err == nil && !run.Started.Before(latest) && (keep == nil || keep(run)) {
			dir, latest = path, run.Started
		}
	}
	if dir == "" {
		return "", fmt.Errorf("no saved run under %s", root)
	}
	return dir, nil
}

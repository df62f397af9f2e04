// Package report gathers what the processes of one job did on their devices, and
// renders it as one summary. Each process leaves a record in a shared folder;
// making that folder, and printing, are left to the launcher.
package report

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"torchnpugo/npucore/findings"
)

// Record is all that one process has to say.
type Record struct {
	Rank        *int // nil outside a distributed job
	Chip        string
	Strict      bool
	Started     time.Time
	Written     time.Time
	Findings    []findings.Entry
	Memory      []Memory
	Collectives []Traffic
}

// Memory is the most that was ever held on one card.
type Memory struct {
	Card          int   `json:"card"`
	PeakAllocated int64 `json:"peak_allocated_bytes"`
	PeakReserved  int64 `json:"peak_reserved_bytes"`
	Capacity      int64 `json:"capacity_bytes"`
}

// Traffic counts the calls of one collective, and the bytes passed to them.
type Traffic struct {
	Collective string `json:"collective"`
	Calls      int64  `json:"calls"`
	Bytes      int64  `json:"bytes"`
}

const recordSuffix = ".json"

// Write replaces the record of that name in one step, so that a process killed
// meanwhile leaves its previous one.
func (r Record) Write(folder, name string) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	draft := filepath.Join(folder, name)
	if err := os.WriteFile(draft, text, 0o600); err != nil {
		return err
	}
	return os.Rename(draft, draft+recordSuffix)
}

// Read returns the records in a folder.
func Read(folder string) ([]Record, error) {
	files, err := os.ReadDir(folder)
	if err != nil {
		return nil, fmt.Errorf("cannot read the job's records: %w", err)
	}
	var records []Record
	for _, file := range files {
		if !strings.HasSuffix(file.Name(), recordSuffix) {
			continue
		}
		var record Record
		text, err := os.ReadFile(filepath.Join(folder, file.Name()))
		if err == nil {
			err = json.Unmarshal(text, &record)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read the record %s: %w", file.Name(), err)
		}
		records = append(records, record)
	}
	return records, nil
}

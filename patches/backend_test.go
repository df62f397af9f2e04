package patches

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var backendCases = map[string]string{
	"nccl":                "hccl",
	"NCCL":                "hccl",
	"nccl-lazy":           "hccl",
	"cuda:nccl":           "npu:hccl",
	"npu:nccl":            "npu:hccl",
	"cuda:hccl":           "npu:hccl",
	"cpu:gloo,cuda:nccl":  "cpu:gloo,npu:hccl",
	"CUDA:NCCL,cpu:Gloo":  "npu:hccl,cpu:gloo",
	"cuda:nccl,npu:hccl":  "npu:hccl",
	"cuda:my_nccl_plugin": "npu:my_nccl_plugin",
}

var untouchedBackends = []string{
	"", "gloo", "HCCL", "CPU:gloo", "my_nccl", "cuda", "cpu:nccl", " nccl", "nccl,gloo", "cuda:", ":nccl",
	"cuda:0:nccl", "cuda:nccl,", "cpu:gloo, cuda:nccl", "cuda:nccl,cuda:nccl", "cuda:nccl,npu:lccl", "cuda:nccl\n",
}

func TestTranslateBackend(t *testing.T) {
	for backend, want := range backendCases {
		assert.Equal(t, want, TranslateBackend(backend))
	}
	for _, backend := range untouchedBackends {
		assert.Equal(t, backend, TranslateBackend(backend))
	}
}

// parseAsC10d follows PyTorch's BackendConfig, and gives nil where that raises.
func parseAsC10d(backend string) map[string]string {
	parsed := map[string]string{}
	for _, pair := range strings.Split(strings.ToLower(backend), ",") {
		parts := strings.Split(pair, ":")
		if _, repeated := parsed[parts[0]]; repeated || len(parts) != 2 {
			return nil
		}
		parsed[parts[0]] = parts[1]
	}
	return parsed
}

func FuzzTranslateBackend(f *testing.F) {
	for backend := range backendCases {
		f.Add(backend)
	}
	for _, backend := range untouchedBackends {
		f.Add(backend)
	}
	f.Fuzz(func(t *testing.T, backend string) {
		translated := TranslateBackend(backend)
		assert.Equal(t, translated, TranslateBackend(translated), "translating twice changes nothing")
		if translated == backend {
			return
		}
		if translated == "hccl" {
			assert.Contains(t, ncclNames, strings.ToLower(backend))
			return
		}
		written, got := parseAsC10d(backend), parseAsC10d(translated)
		assert.NotNil(t, written, "a malformed string was rewritten")
		assert.NotContains(t, got, "cuda")
		assert.NotContains(t, ncclNames, got["npu"])
		assert.NotEmpty(t, got["npu"])
		delete(written, "cuda")
		delete(written, "npu")
		delete(got, "npu")
		assert.Equal(t, written, got, "other devices keep their backends")
	})
}

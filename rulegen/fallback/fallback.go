// Package fallback finds the aten ops that a card hands to the CPU: those that need a kernel of each
// backend, and have none in torch_npu or op-plugin.
package fallback

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// Supported reads the ops that torch_npu itself has kernels for, from npu_native_functions.yaml.
func Supported(text []byte) (names []string, err error) {
	var file struct{ Supported []yaml.Node }
	if err := yaml.Unmarshal(text, &file); err != nil {
		return nil, fmt.Errorf("npu_native_functions.yaml: %w", err)
	}
	for _, node := range file.Supported {
		entry := struct{ Func string }{node.Value}
		if node.Kind == yaml.MappingNode {
			if err := node.Decode(&entry); err != nil {
				return nil, fmt.Errorf("npu_native_functions.yaml: %w", err)
			}
		}
		names = append(names, entry.Func)
	}
	return names, nil
}

// Stems takes PyTorch's native_functions.yaml, and the names of the vendor's kernels. An op of which
// the vendor has any form is left out.
func Stems(nativeFunctions []byte, vendors []string) ([]string, error) {
	var entries []struct {
		Func     string
		Dispatch map[string]string
	}
	if err := yaml.Unmarshal(nativeFunctions, &entries); err != nil {
		return nil, fmt.Errorf("native_functions.yaml: %w", err)
	}
	stems := map[string]bool{}
	for _, entry := range entries {
		keys := strings.Fields(strings.ReplaceAll(strings.Join(slices.Collect(maps.Keys(entry.Dispatch)), " "), ",", " "))
		isComposed := slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, "Composite") })
		if slices.Contains(keys, "CPU") && slices.Contains(keys, "CUDA") && !isComposed {
			stems[stemOf(entry.Func)] = true
		}
	}
	for _, name := range vendors {
		delete(stems, stemOf(name))
	}
	for _, correction := range corrections {
		for stem := range strings.FieldsSeq(correction.stems) {
			delete(stems, stem)
		}
	}
	return slices.Sorted(maps.Keys(stems)), nil
}

func stemOf(schema string) string {
	return strings.TrimSuffix(schema[:strings.IndexAny(schema+".", ".(")], "_")
}

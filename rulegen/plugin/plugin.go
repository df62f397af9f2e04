// Package plugin reads op-plugin, which holds torch_npu's kernels, and follows a call of an aten op
// to the aclnn functions that it reaches.
package plugin

import (
	"cmp"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"torchnpugo/rulegen/chip"
	"torchnpugo/rulegen/cpp"
	"torchnpugo/rulegen/trace"
)

const (
	functionsFile = "op_plugin/config/op_plugin_functions.yaml"
	// The code that is read is what op-plugin builds for torch 2.release.
	release = 14
)

// Kernel is an overload that goes through aclnn.
type Kernel struct {
	Schema
	function *cpp.Definition
}

// Plugin is one checkout.
type Plugin struct {
	Kernels []Kernel
	// Declared holds every overload that op-plugin has, by whatever means.
	Declared []Schema

	machine *trace.Machine
	dialect *dialect
}

// Assumptions say what the source does not show.
type Assumptions struct {
	// Results holds those of functions, by unqualified name.
	Results map[string]trace.Value
	// Redispatched holds functions of ATen that lead to op-plugin's of the same name.
	Redispatched []string
}

// Read reads a checkout.
func Read(checkout fs.FS, assumptions Assumptions) (*Plugin, error) {
	text, err := fs.ReadFile(checkout, functionsFile)
	if err != nil {
		return nil, err
	}
	var file struct{ Official []entry }
	if err := yaml.Unmarshal(text, &file); err != nil {
		return nil, fmt.Errorf("%s: %w", functionsFile, err)
	}
	library := cpp.Library{}
	isWanted := func(file string) bool {
		return strings.Contains(file, "/opapi/") || strings.HasPrefix(file, "op_plugin/utils/KernelNpuOutputDtype")
	}
	if err := library.AddTree(checkout, isWanted, holds); err != nil {
		return nil, err
	}
	p := &Plugin{dialect: &dialect{Assumptions: assumptions}}
	p.machine = trace.New(library, p.dialect)
	entries, schemas := map[string]entry{}, map[string]Schema{}
	for _, e := range file.Official {
		schema, ok := parseSchema(e.Func)
		if !ok {
			return nil, fmt.Errorf("%s: %q is no schema", functionsFile, e.Func)
		}
		p.Declared = append(p.Declared, schema)
		if e.callsACLNN() {
			entries[schema.String()], schemas[schema.String()] = e, schema
		}
	}
	for _, schema := range p.Declared {
		if e := entries[schema.String()]; e.Recipe != nil {
			owner := cmp.Or(e.Recipe.Inherit, schema.String())
			if recipe := entries[owner].Recipe; recipe != nil {
				library.Add(functionsFile, recipe.source(schemas[schema.String()], schemas[owner]), holds)
			}
		}
	}
	for _, declared := range p.Declared {
		name := declared.String()
		if e, found := entries[name]; found {
			delete(entries, name)
			p.Kernels = append(p.Kernels, Kernel{schemas[name], definitionOf(library, schemas[cmp.Or(e.Delegate, name)])})
		}
	}
	return p, nil
}

// UseNamesOf takes PyTorch's native_functions.yaml. op-plugin names some arguments otherwise, and a
// call comes with PyTorch's names. A kernel that PyTorch does not declare is dropped.
func (p *Plugin) UseNamesOf(nativeFunctions []byte) error {
	var entries []struct{ Func, Autogen string }
	if err := yaml.Unmarshal(nativeFunctions, &entries); err != nil {
		return fmt.Errorf("native_functions.yaml: %w", err)
	}
	declared, generated := map[string]Schema{}, map[string]bool{}
	for _, e := range entries {
		schema, _ := parseSchema(e.Func)
		declared[schema.String()] = schema
		for name := range strings.SplitSeq(e.Autogen, ",") {
			generated[strings.TrimSpace(name)] = true
		}
	}
	p.Kernels = slices.DeleteFunc(p.Kernels, func(k Kernel) bool { return declared[k.String()].Name == "" && !generated[k.String()] })
	for _, kernel := range p.Kernels {
		own := declared[kernel.String()].Arguments
		for i := range min(len(own), len(kernel.Arguments)) {
			kernel.Arguments[i].Name = own[i].Name
		}
	}
	return nil
}

func definitionOf(library cpp.Library, schema Schema) *cpp.Definition {
	name := schema.functionName()
	for _, function := range slices.Concat(library.Find(name, ""), library.Find(name+"_symint", "")) {
		if slices.EqualFunc(function.Parameters, schema.Arguments, func(p cpp.Parameter, a Argument) bool { return classInCode(p.Type) == a.Class }) {
			return function
		}
	}
	return nil
}

// Launch is told of each aclnn call on the way, and says whether it fails.
type Launch func(function string, arguments trace.Arguments) (fails bool)

// Follow runs a kernel, and reports whether some path through it ends well, for all that is known.
func (p *Plugin) Follow(kernel Kernel, family chip.Family, arguments trace.Arguments, launch Launch) bool {
	if kernel.function == nil {
		return true
	}
	*p.dialect = dialect{Assumptions: p.dialect.Assumptions, family: family, launch: launch}
	// Some kernels return an undefined tensor for a shape that makes no sense.
	result := p.machine.Run(kernel.function, arguments)
	if result.Kind == trace.Never && !p.dialect.hasLaunched {
		// op-plugin itself refuses the call. Ask what aclnn would have said.
		p.dialect.skipsChecks = true
		p.machine.Run(kernel.function, arguments)
	}
	return result.Kind != trace.Never && result.Kind != trace.None
}

var (
	versionTest = regexp.MustCompile(`(!?)\s*VERSION_BETWEEN\((\w+),\s*(\w+)\)`)
	minor       = regexp.MustCompile(`[.R](\d+)`)
)

func holds(directive string) bool {
	tests := versionTest.FindAllStringSubmatch(directive, -1)
	return tests == nil || slices.ContainsFunc(tests, func(test []string) bool { return spansRelease(test[2], test[3]) == (test[1] == "") })
}

// spansRelease takes versions such as v2.1 and V2R1. Any other word means the newest.
func spansRelease(first, last string) bool {
	number := func(version string) int {
		if match := minor.FindStringSubmatch(version); match != nil {
			n, _ := strconv.Atoi(match[1])
			return n
		}
		return release
	}
	return first != "" && number(first) <= release && release <= number(last)
}

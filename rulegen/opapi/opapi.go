// Package opapi reads the code of CANN's aclnn functions, in the op_api folders of its op
// repositories, and says which calls it refuses.
package opapi

import (
	"io/fs"
	"path"
	"regexp"
	"strings"

	"torchnpugo/rulegen/chip"
	"torchnpugo/rulegen/cpp"
	"torchnpugo/rulegen/dtype"
	"torchnpugo/rulegen/trace"
)

// An aclnn function checks its arguments in the first of its two phases.
const firstPhase = "GetWorkspaceSize"

// Function is one aclnn function.
type Function struct {
	// Folder is the op's, within its repository.
	Folder     string
	Parameters []string

	definition *cpp.Definition
	machines   map[chip.Family]*trace.Machine
}

// Read finds the functions of one repository, by name.
func Read(repository fs.FS) (map[string]*Function, error) {
	library := cpp.Library{}
	isWanted := func(file string) bool {
		isShared := strings.Contains(path.Base(file), "level2_base")
		return (isShared || strings.Contains(file, "/op_api/")) && !strings.Contains(file, "/stub/") && !strings.Contains(file, "/external/")
	}
	if err := library.AddTree(repository, isWanted, func(string) bool { return true }); err != nil {
		return nil, err
	}
	machines := map[chip.Family]*trace.Machine{}
	for _, family := range chip.All {
		machines[family] = trace.New(library, dialect{family})
	}
	functions := map[string]*Function{}
	for name, definitions := range library {
		name, isEntry := strings.CutSuffix(name, firstPhase)
		if !isEntry || !strings.HasPrefix(name, "aclnn") {
			continue
		}
		folder, _, _ := strings.Cut(definitions[0].File, "/op_api/")
		function := &Function{Folder: strings.TrimSuffix(folder, "/op_host"), definition: definitions[0], machines: machines}
		for _, parameter := range definitions[0].Parameters {
			function.Parameters = append(function.Parameters, parameter.Name)
		}
		functions[name] = function
	}
	return functions, nil
}

// Refuses reports whether every path through the function returns an error.
func (f *Function) Refuses(family chip.Family, arguments trace.Arguments) bool {
	machine := f.machines[family]
	// To refuse a call of which nothing is known would show a misreading, or a chip that lacks the op.
	return machine.Run(f.definition, arguments) == trace.Failure && machine.Run(f.definition, nil) != trace.Failure
}

var dtypeInDefinition = regexp.MustCompile(`\bDT_(\w+)`)

// KernelDTypes gives every dtype that an op's definition names, or 0. That is all the code there is
// for an op without an op_api folder, whose aclnn function CANN's build writes.
func KernelDTypes(repository fs.FS, folder string) (named dtype.Set) {
	text, _ := fs.ReadFile(repository, path.Join(folder, "op_host", path.Base(folder)+"_def.cpp"))
	for _, match := range dtypeInDefinition.FindAllSubmatch(text, -1) {
		named |= dtype.OfCANN(string(match[1]))
	}
	return named
}

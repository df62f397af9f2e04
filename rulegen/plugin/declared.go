package plugin

import (
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// entry is one overload in op_plugin_functions.yaml.
type entry struct {
	Func     string
	OpAPI    yaml.Node `yaml:"op_api"`
	Delegate string    `yaml:"structured_delegate"`
	Recipe   *recipe   `yaml:"gen_opapi"`
}

// recipe stands for a function that op-plugin writes when it is built.
type recipe struct {
	Exec       string
	Inherit    string    `yaml:"structured_inherit"`
	NewParams  yaml.Node `yaml:"new_params"`
	IntegersOf string    `yaml:"integral_identity_tensor"`
	// A tensor named here goes to another aclnn function if it is a scalar on the host.
	OnHost  []struct{ Param, Exec string } `yaml:"cpu_scalar_op"`
	Results map[string]yaml.Node           `yaml:",inline"`
}

// callsACLNN reads "all_version", "v2.1, v2.2" and "[v2.1, newest]".
func (e entry) callsACLNN() bool {
	if ends := e.OpAPI.Content; len(ends) == 2 {
		return spansRelease(ends[0].Value, ends[1].Value)
	}
	return e.OpAPI.Value == "all_version" ||
		slices.ContainsFunc(strings.Split(e.OpAPI.Value, ","), func(one string) bool { return spansRelease(one, one) })
}

// source writes the function of a recipe in C++, so that it is traced like any other. The recipe
// may be that of the out= form, whose schema is then given as owner.
func (r *recipe) source(schema, owner Schema) string {
	var parameters, passed, body []string
	for _, argument := range schema.Arguments {
		parameters = append(parameters, typesInCode[argument.Class]+" "+argument.Name)
	}
	for _, argument := range owner.Arguments {
		passed = append(passed, argument.Name)
		if argument.IsOut && schema.Index(argument.Name) < 0 && schema.Stem() != schema.Name {
			body = append(body, fmt.Sprintf("auto %s = %s;", argument.Name, schema.Arguments[0].Name))
		}
	}
	if r.IntegersOf != "" {
		body = append(body, fmt.Sprintf("if (at::isIntegralType(%s.scalar_type(), false)) return;", r.IntegersOf))
	}
	if !schema.HasOut() && schema.Stem() == schema.Name {
		for _, name := range r.resultNames() {
			var result struct{ DType string }
			if node := r.Results[name]; node.Decode(&result) == nil && result.DType != "" {
				body = append(body, fmt.Sprintf("auto %s = at::empty({}, at::dtype(%s));", name, result.DType))
			}
			if !slices.Contains(passed, name) {
				passed = append(passed, name)
			}
		}
	}
	for pair := range slices.Chunk(r.NewParams.Content, 2) {
		body = append(body, fmt.Sprintf("auto %s = %s;", pair[0].Value, pair[1].Value))
	}
	function, arguments, isSpeltOut := strings.Cut(r.Exec, ",")
	if !isSpeltOut {
		arguments = strings.Join(passed, ", ")
	}
	for _, other := range r.OnHost {
		body = append(body, fmt.Sprintf("if (IsCPUScalar(%s)) { auto %[1]s = host.item(); EXEC_NPU_CMD(%s, %s); return; }", other.Param, other.Exec, arguments))
	}
	return fmt.Sprintf("auto %s(%s) { %s EXEC_NPU_CMD(%s, %s); }\n",
		schema.functionName(), strings.Join(parameters, ", "), strings.Join(body, " "), function, arguments)
}

// resultNames are in the order of the file, which is that of the aclnn function's parameters.
func (r *recipe) resultNames() (names []string) {
	for name, node := range r.Results {
		if node.Kind == yaml.MappingNode {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b string) int { return r.Results[a].Line - r.Results[b].Line })
	return names
}

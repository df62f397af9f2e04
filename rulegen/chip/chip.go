// Package chip says how each source tells the families of chips apart.
package chip

// Family is one whose ops go through aclnn by default. Older chips compile theirs at run time.
type Family struct {
	Name string // of its constant in package limits
	// PluginSoC is a member of c10_npu::SocVersion; SoC and Arch are of CANN's SocVersion and NpuArch.
	PluginSoC, SoC, Arch string
	// Mark is in the comments that enclose a page's notes on this family.
	Mark string
}

// The families.
var (
	A2  = Family{"onA2", "Ascend910B3", "ASCEND910B", "DAV_2201", "910b"}
	A3  = Family{"onA3", "Ascend910_9391", "ASCEND910_93", "DAV_2201", "A3"}
	A5  = Family{"onA5", "Ascend950", "ASCEND950", "DAV_3510", "950"}
	All = []Family{A2, A3, A5}
)

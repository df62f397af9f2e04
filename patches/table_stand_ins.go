package patches

import (
	"slices"
	"strings"

	"torchnpugo/npucore/errkind"
)

// StandIn is what takes the place of a package that needs an NVIDIA GPU.
type StandIn struct {
	// Distribution and Version name the release whose interface it follows.
	Distribution string `json:"distribution"`
	Version      string `json:"version"`
	// Modules gives each name of each module, with the file of
	// torch_npu_go._stand_ins that defines it.
	Modules map[string]map[string]string `json:"modules"`
	covers  string
}

// export says that each of some modules has each of some names, which one file defines.
type export struct{ modules, file, names string }

func standIn(distribution, version, covers string, exports ...export) *StandIn {
	modules := map[string]map[string]string{}
	for _, e := range exports {
		for module := range strings.FieldsSeq(e.modules) {
			parts := strings.Split(module, ".")
			for i := range parts {
				if above := strings.Join(parts[:i+1], "."); modules[above] == nil {
					modules[above] = map[string]string{}
				}
			}
			for name := range strings.FieldsSeq(e.names) {
				modules[module][name] = e.file
			}
		}
	}
	return &StandIn{distribution, version, modules, covers}
}

func apex() *StandIn {
	return standIn("apex", "0.1", "Adam, SGD, the norms, and `amp_C`'s functions of many tensors",
		export{"apex.optimizers apex.optimizers.fused_adam", "optimizers", "FusedAdam"},
		export{"apex.optimizers apex.optimizers.fused_sgd", "optimizers", "FusedSGD"},
		export{"apex.normalization apex.normalization.fused_layer_norm", "norms",
			"FusedLayerNorm FusedRMSNorm MixedFusedLayerNorm MixedFusedRMSNorm"},
		export{"apex.normalization.fused_layer_norm", "norms", `
			fused_layer_norm fused_layer_norm_affine mixed_dtype_fused_layer_norm_affine
			fused_rms_norm fused_rms_norm_affine mixed_dtype_fused_rms_norm_affine
			FusedLayerNormFunction FusedLayerNormAffineFunction FusedLayerNormAffineMixedDtypesFunction
			FusedRMSNormFunction FusedRMSNormAffineFunction FusedRMSNormAffineMixedDtypesFunction`},
		export{"apex.multi_tensor_apply", "multi_tensor", "MultiTensorApply multi_tensor_applier"},
		export{"amp_C", "multi_tensor", "multi_tensor_adam multi_tensor_l2norm multi_tensor_scale"},
	)
}

func standIns() []Entry {
	var entries []Entry
	for _, p := range Packages() {
		if p.StandIn != nil {
			entries = append(entries, Entry{
				Name: p.Name, Target: "sys:meta_path", Action: Supply,
				Reason: "It needs an NVIDIA GPU. The stand-in has " + p.StandIn.covers + ".",
			})
		}
	}
	return entries
}

// StandInsVariable chooses among the stand-ins.
const StandInsVariable = "TORCH_NPU_GO_STAND_INS"

// WantedStandIns names the packages that get a stand-in. The setting lists them, or is 0 for
// none. Unset or 1, it means all.
func WantedStandIns(setting string) ([]string, error) {
	var all []string
	for _, entry := range standIns() {
		all = append(all, entry.Name)
	}
	switch strings.TrimSpace(setting) {
	case "", "1":
		return all, nil
	case "0":
		return []string{}, nil
	}
	wanted := listed(setting)
	for _, name := range wanted {
		if !slices.Contains(all, name) {
			return nil, errkind.Value.Errorf("%s=%q: there is no stand-in for %q; give 0, 1, or a list from %s",
				StandInsVariable, setting, name, strings.Join(all, ","))
		}
	}
	return wanted, nil
}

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

func flashAttn() *StandIn {
	return standIn("flash-attn", "2.8.3", "attention, padding, rotary embedding, the norms and the loss",
		export{"flash_attn flash_attn.flash_attn_interface", "flash_attention", `
			flash_attn_func flash_attn_qkvpacked_func flash_attn_kvpacked_func flash_attn_with_kvcache
			flash_attn_varlen_func flash_attn_varlen_qkvpacked_func flash_attn_varlen_kvpacked_func`},
		export{"flash_attn.flash_attn_interface", "flash_attention", "_flash_attn_forward"},
		export{"flash_attn.bert_padding", "padding", `pad_input unpad_input unpad_input_for_concatenated_sequences
			index_first_axis index_first_axis_residual index_put_first_axis`},
		export{"flash_attn.layers.rotary", "rotary", `RotaryEmbedding rotate_half apply_rotary_emb
			apply_rotary_emb_func apply_rotary_emb_torch apply_rotary_emb_qkv_ apply_rotary_emb_kv_`},
		export{"flash_attn.ops.triton.rotary", "rotary", "apply_rotary"},
		export{"flash_attn.ops.triton.layer_norm", "flash_layers", "RMSNorm layer_norm_fn rms_norm_fn"},
		export{"flash_attn.ops.triton.cross_entropy", "flash_layers", "cross_entropy_loss"},
		export{"flash_attn.losses.cross_entropy", "flash_layers", "CrossEntropyLoss"},
		export{"flash_attn.ops.activations", "flash_layers", "swiglu"},
	)
}

func xformers() *StandIn {
	return standIn("xformers", "0.0.31", "`memory_efficient_attention` and its common masks",
		export{"xformers.ops xformers.ops.fmha", "xformers_ops", "memory_efficient_attention memory_efficient_attention_forward"},
		export{"xformers.ops", "xformers_ops", "SwiGLU index_select_cat scaled_index_add unbind"},
		export{"xformers.ops xformers.ops.fmha xformers.ops.fmha.attn_bias", "xformers_biases", "AttentionBias LowerTriangularMask"},
		export{"xformers.ops.fmha xformers.ops.fmha.attn_bias", "xformers_biases", "BlockDiagonalMask"},
		export{"xformers.ops.fmha.attn_bias", "xformers_biases", `
			BlockDiagonalCausalMask BlockDiagonalCausalFromBottomRightMask LocalAttentionFromBottomRightMask
			LowerTriangularMaskWithTensorBias LowerTriangularFromBottomRightMask
			LowerTriangularFromBottomRightLocalAttentionMask`},
	)
}

func pynvml() *StandIn {
	return standIn("nvidia-ml-py", "13.620.70", "the count, names and memory of the cards",
		export{"pynvml", "nvml", `nvmlInit nvmlShutdown nvmlDeviceGetCount nvmlDeviceGetHandleByIndex
			nvmlDeviceGetIndex nvmlDeviceGetName nvmlDeviceGetMemoryInfo
			NVMLError NVMLError_Uninitialized NVMLError_InvalidArgument NVMLError_NotSupported
			NVMLError_DriverNotLoaded NVMLError_LibraryNotFound
			NVML_ERROR_UNINITIALIZED NVML_ERROR_INVALID_ARGUMENT NVML_ERROR_NOT_SUPPORTED
			NVML_TEMPERATURE_GPU NVML_CLOCK_GRAPHICS NVML_CLOCK_SM NVML_CLOCK_MEM`},
		// These raise NVMLError_NotSupported, for which monitors are prepared.
		export{"pynvml", "nvml", `nvmlDeviceGetUtilizationRates nvmlDeviceGetTemperature nvmlDeviceGetFanSpeed
			nvmlDeviceGetPowerUsage nvmlDeviceGetEnforcedPowerLimit nvmlDeviceGetPowerManagementLimit
			nvmlDeviceGetTotalEnergyConsumption nvmlDeviceGetClockInfo nvmlDeviceGetMaxClockInfo
			nvmlDeviceGetComputeRunningProcesses nvmlDeviceGetGraphicsRunningProcesses
			nvmlDeviceGetUUID nvmlDeviceGetHandleByUUID nvmlDeviceGetPciInfo nvmlDeviceGetCudaComputeCapability
			nvmlDeviceGetCpuAffinity nvmlDeviceSetCpuAffinity nvmlSystemGetDriverVersion nvmlSystemGetCudaDriverVersion`},
	)
}

func standIns() []Entry {
	var entries []Entry
	for _, p := range Packages() {
		if p.StandIn != nil {
			entries = append(entries, Entry{
				Name: p.Name, Target: "sys:meta_path", Action: Supply, Versions: since("2.1"),
				Reason: "It needs an NVIDIA GPU. The stand-in has " + p.StandIn.covers + ".",
			})
		}
	}
	return entries
}

func besideStandIns() []Entry {
	return []Entry{{
		Target: "megatron.core.transformer.transformer_block:LayerNormImpl", Action: Wrap,
		Source: "._beside_stand_ins:megatrons_final_norm", Presence: Optional,
		Reason: "With apex and no Transformer Engine, Megatron ends every model in a layer norm, and refuses RMS norm.",
	}}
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

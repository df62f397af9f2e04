package patches

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"torchnpugo/npucore/errkind"
)

// Stance says what a package would make of an NPU that is passed off as CUDA.
type Stance string

// The stances. A package with none is treated as the user's code is.
const (
	// KnowsNPUs packages have a path for NPUs, which they take only when CUDA is absent.
	KnowsNPUs Stance = "knows NPUs"
	// NeedsNVIDIA packages load or compile NVIDIA kernels once they believe that CUDA is present.
	NeedsNVIDIA Stance = "needs NVIDIA"
	// HasNPUKernels packages may be told that there is CUDA, but must find no stand-in.
	HasNPUKernels Stance = "has NPU kernels"
	// ImportsForUsers modules import what the user's files name, so they find the stand-ins.
	ImportsForUsers Stance = "imports for users"
	// AsksForUsers modules ask for CUDA only where the user has, and get the user's answer.
	AsksForUsers Stance = "asks for users"
)

// Package is what is known of a Python package, or of a part of one, by the name that imports it.
type Package struct {
	Name   string `json:"name"`
	Stance Stance `json:"-"`
	// Remedy is set if it works only on a GPU, and says what to use on an NPU.
	Remedy  string   `json:"remedy"`
	StandIn *StandIn `json:"stand_in"`
}

// Packages is the one table behind the callers' rule, `check` and the stand-ins.
func Packages() []Package {
	const (
		portable = "Import it only where there is a GPU, and use PyTorch's own ops otherwise."
		askTorch = "Ask torch.cuda.mem_get_info() and torch.cuda.get_device_properties()."
	)
	return slices.Concat(
		packages(`torch torch_npu torch_npu_go _torch_npu_go torchair functorch
			accelerate deepspeed diffusers llamafactory mindspeed mmcv mmengine peft safetensors
			sentence_transformers swift torchtune transformers trl verl vllm vllm_ascend`, Package{Stance: KnowsNPUs}),
		packages(`areal colossalai comfy dlinfer lmdeploy mindspeed_llm mindspeed_mm ray sglang
			veomni vllm_omni xtuner`, Package{Stance: HasNPUKernels}),
		packages("torch.serialization transformers.dynamic_module_utils diffusers.utils.dynamic_modules_utils",
			Package{Stance: ImportsForUsers}),
		packages("torch.distributed.run", Package{Stance: AsksForUsers}), // --nproc_per_node gpu
		[]Package{
			{"apex", NeedsNVIDIA, "Use torch.amp, and torch.optim or torch_npu.optim.", apex()},
			{"flash_attn", NeedsNVIDIA, "Use scaled_dot_product_attention, or torch_npu.npu_fusion_attention.", flashAttn()},
			{"xformers", NeedsNVIDIA, "Use scaled_dot_product_attention.", xformers()},
			{"pynvml", "", askTorch, pynvml()},
		},
		packages("bitsandbytes cutlass fla helion kernels liger_kernel numba tilelang torchao triton", Package{Stance: NeedsNVIDIA}),
		packages("causal_conv1d cupy flashinfer mamba_ssm transformer_engine", Package{Stance: NeedsNVIDIA, Remedy: portable}),
		packages("cuda numba.cuda pycuda tensorrt", Package{Remedy: portable}),
		packages(`deep_ep deep_gemm flash_attn_2_cuda flash_attn_3 flash_attn_interface flash_mla fused_layer_norm_cuda
			fused_weight_gradient_mlp_cuda`, Package{Remedy: portable}),
		packages("GPUtil", Package{Remedy: askTorch}),
		packages("nvidia.dali", Package{Remedy: "Load the data with torch.utils.data."}),
	)
}

// GPUOnly gives a remedy for each package that works only on a GPU.
func GPUOnly() map[string]string {
	remedies := map[string]string{}
	for _, p := range Packages() {
		if p.Remedy != "" {
			remedies[p.Name] = p.Remedy
		}
	}
	return remedies
}

func packages(names string, pattern Package) []Package {
	var list []Package
	for pattern.Name = range strings.FieldsSeq(names) {
		list = append(list, pattern)
	}
	return list
}

func packagesThat(stances ...Stance) []string {
	var names []string
	for _, p := range Packages() {
		if slices.Contains(stances, p.Stance) {
			names = append(names, p.Name)
		}
	}
	return names
}

// AwareVariable extends the table of NPUAware.
const AwareVariable = "TORCH_NPU_GO_NPU_AWARE"

// NPUAware tells, for module prefixes, whether "is this CUDA?" gets the truth
// there. The longest matching prefix decides, and code with none is the user's.
// The setting is a list of further prefixes; "-prefix" counts one as the user's.
func NPUAware(setting string) (map[string]bool, error) {
	return prefixTable(packagesThat(KnowsNPUs, NeedsNVIDIA), packagesThat(AsksForUsers), setting)
}

// BlindToStandIns is like NPUAware, and tells which modules find no stand-in.
func BlindToStandIns(setting string) (map[string]bool, error) {
	return prefixTable(packagesThat(KnowsNPUs, NeedsNVIDIA, HasNPUKernels), packagesThat(ImportsForUsers), setting)
}

var modulePattern = regexp.MustCompile(`^[\pL_][\pL\pN_]*(\.[\pL_][\pL\pN_]*)*$`)

func prefixTable(in, out []string, setting string) (map[string]bool, error) {
	table := map[string]bool{}
	for _, name := range in {
		table[name] = true
	}
	for _, name := range out {
		table[name] = false
	}
	for _, word := range listed(setting) {
		name, removed := strings.CutPrefix(word, "-")
		if !modulePattern.MatchString(name) {
			return nil, errkind.Value.Errorf(
				"%s=%q: %q is not a module name; list names as they are imported, such as my_lib,-trl",
				AwareVariable, setting, word)
		}
		table[name] = !removed
	}
	return table, nil
}

func listed(setting string) []string {
	return strings.FieldsFunc(setting, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

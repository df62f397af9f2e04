package patches

import (
	"regexp"
	"strings"
	"unicode"

	"torchnpugo/npucore/errkind"
)

// AwareVariable extends the table of NPUAware.
const AwareVariable = "TORCH_NPU_GO_NPU_AWARE"

const (
	// These have a path for NPUs, which they take only when CUDA is absent.
	knowNPUs = `torch torch_npu torch_npu_go _torch_npu_go torchair functorch
		accelerate deepspeed diffusers llamafactory mindspeed mmcv mmengine peft safetensors
		sentence_transformers swift torchtune transformers trl verl vllm vllm_ascend`
	// These load or compile NVIDIA kernels once they believe that CUDA is present.
	needNVIDIA = `apex bitsandbytes causal_conv1d cupy cutlass fla flash_attn flashinfer helion
		kernels liger_kernel mamba_ssm numba tilelang torchao transformer_engine triton xformers`
)

var modulePattern = regexp.MustCompile(`^[\pL_][\pL\pN_]*(\.[\pL_][\pL\pN_]*)*$`)

// NPUAware tells, for module prefixes, whether "is this CUDA?" gets the truth
// there. The longest matching prefix decides, and code with none is the user's.
// The setting is a list of further prefixes; "-prefix" counts one as the user's.
func NPUAware(setting string) (map[string]bool, error) {
	table := map[string]bool{}
	for name := range strings.FieldsSeq(knowNPUs + " " + needNVIDIA) {
		table[name] = true
	}
	isSeparator := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	for word := range strings.FieldsFuncSeq(setting, isSeparator) {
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

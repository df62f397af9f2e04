package patches

import (
	"path"
	"regexp"
	"strings"
)

// CUDABuild stands for the distributions that are CUDA itself, or a package's build for it.
const CUDABuild = "(cuda)"

// The distributions whose names are not those of their packages, in their normal form.
var distributions = []struct{ patterns, installs string }{
	{"cuda-python cuda-bindings cuda-core", "cuda"},
	{"cupy-*", "cupy"},
	{"deepep", "deep_ep"},
	{"deepgemm", "deep_gemm"},
	{"flash-attention", "flash_attn"},
	{"flashinfer-*", "flashinfer"},
	{"numba-cuda", "numba.cuda"},
	{"nvidia-apex", "apex"},
	{"nvidia-dali*", "nvidia.dali"},
	{"nvidia-ml-py nvidia-ml-py3", "pynvml"},
	{"tensorrt-* nvidia-tensorrt", "tensorrt"},
	{"transformerengine transformer-engine-*", "transformer_engine"},
	{"cuda cudatoolkit cuda-toolkit cuda-nvcc cudnn nccl pytorch-cuda pytorch-gpu nvidia-*-cu1[0-9]", CUDABuild},
	{"faiss-gpu* onnxruntime-gpu paddlepaddle-gpu tensorflow-gpu", CUDABuild},
}

var separators = regexp.MustCompile(`[-_.]+`)

func normalName(name string) string { return strings.ToLower(separators.ReplaceAllString(name, "-")) }

// InstalledBy names the GPU-only package that pip or conda installs under a name, if there is one.
func InstalledBy(distribution string) string {
	name := normalName(distribution)
	for _, row := range distributions {
		for pattern := range strings.FieldsSeq(row.patterns) {
			if matches, _ := path.Match(pattern, name); matches {
				return row.installs
			}
		}
	}
	for imported := range GPUOnly() {
		if normalName(imported) == name {
			return imported
		}
	}
	return ""
}

package patches

import "slices"

func tensors() []Entry {
	const (
		dtypes = "Bool Byte Char Short Int Long Half Float Double BFloat16"
		legacy = "Legacy types make NPU data, each of its own dtype."
	)
	return slices.Concat(
		[]Entry{
			{
				Target: "torch:Tensor.cuda", Action: Wrap, Source: "._tensors:cuda", Essential: true,
				Reason: "It moves to the NPU. Modules move through it.",
			},
			{
				Target: "torch.nn.utils.rnn:PackedSequence.cuda", Action: Wrap, Source: "._tensors:sequence_cuda",
				Reason: "It would take an NPU for the host, and move to the current one whichever was named.",
			},
			{
				Target: "torch.nn:Module.cuda", Action: Wrap, Source: "._tensors:module_cuda", Runtime: Vendor,
				Reason: "It goes through the vendor's `Module.to`, which casts weights to the card's formats. `Module.npu` ignores or refuses most devices.",
			},
			{
				Target: "torch:Tensor.to", Action: Wrap, Source: "._tensors:to", Versions: before("2.3"),
				Reason: "These releases take a bare index to mean CUDA.",
			},
			{
				Target: "torch.nn.parameter:UninitializedTensorMixin._allowed_methods", Action: Install,
				Source: "._tensors:let_lazy_parameters_move", Versions: before("2.3"),
				Reason: "A lazy module's parameters know `to` by identity, and would refuse its wrapper.",
			},
			{Target: "torch:Tensor.type", Action: Wrap, Source: "._tensors:type_", Reason: legacy + " In the user's code, the name equals CUDA's too."},
			{Target: "torch:set_default_tensor_type", Action: Install, Source: "._tensors:default_to_npu_types", Reason: legacy},
		},
		each(dtypes, Entry{Target: "torch.cuda:*Tensor", Action: Alias, Source: "torch.npu:*Tensor", Presence: Optional, Reason: legacy}),
		each(dtypes, Entry{Target: "torch.cuda:*Storage", Action: Alias, Source: "torch.npu:*Storage", Presence: Optional, Reason: legacy}),
		[]Entry{
			{
				Name: "checkpoints saved on CUDA", Target: "torch.serialization:_package_registry",
				Action: Install, Source: "._checkpoints:restore_cuda_on_npu",
				Reason: "Data tagged `cuda:1` loads on `npu:1`.",
			},
			{
				Target: "torch.serialization:_get_restore_location", Action: Translate,
				Arguments: map[string]Kind{"map_location": MapLocation},
				Reason:    "A key in `map_location` matches a tag in either spelling; a miss would load on the wrong card.",
			},
		},
	)
}

func tf32() []Entry {
	const reason = "HF32 is Ascend's TF32, so it follows each change of CUDA's switches."
	const follow = "._tf32:setter"
	return slices.Concat(
		each("cublas_allow_tf32 cudnn_allow_tf32 float32_matmul_precision", Entry{
			Target: "torch:_C._set_*", Action: Wrap, Source: follow, Reason: reason,
		}),
		[]Entry{
			{Target: "torch:_C._set_fp32_precision_setter", Action: Wrap, Source: follow, Versions: since("2.9"), Reason: reason},
			{Target: "torch.backends.cudnn:CudnnModule.allow_tf32", Action: Install, Source: "._tf32:follow", Reason: reason},
			{
				Target: "transformers.training_args:is_torch_tf32_available", Action: Alias, Source: "torch.npu:is_available",
				Presence: Optional, Reason: "`TrainingArguments(tf32=True)` would demand an Ampere GPU.",
			},
		},
	)
}

func mixedPrecision() []Entry {
	const (
		disabled = "Given `cuda`, it would find no GPU and switch itself off."
		implicit = "With no device named, it means CUDA."
		older    = "These releases have only CUDA's class."
	)
	deviceType := map[string]Kind{"device_type": DeviceType}
	device := map[string]Kind{"device": DeviceType}
	return slices.Concat(
		[]Entry{
			{
				Target: "torch.amp.autocast_mode:autocast.__init__", Action: Translate, Arguments: deviceType,
				Versions: since("2.1"), Reason: disabled,
			},
			{
				Target: "torch.amp.grad_scaler:GradScaler.__init__", Action: Translate, Arguments: device,
				Versions: since("2.3"), Reason: disabled,
			},
			{
				Target: "torch.distributed.fsdp.sharded_grad_scaler:ShardedGradScaler.__init__", Action: Translate,
				Arguments: device, Versions: since("2.3"), Runtime: Builtin, Reason: disabled,
			},
			{
				Target: "torch.distributed.fsdp.sharded_grad_scaler:ShardedGradScaler", Action: Wrap,
				Source: "._autocast:sharded_grad_scaler", Versions: since("2.3"), Runtime: Vendor,
				Reason: "The vendor replaces it with a class that, in most releases, takes no device.",
			},
			{
				Target: "torch.amp.autocast_mode:_cast", Action: Translate, Arguments: deviceType, Versions: since("2.4"),
				Reason: "`custom_fwd` casts only the inputs on the device that it was given.",
			},
			{
				Target: "torch.cuda.amp.common:amp_definitely_not_available", Action: Alias,
				Source: "torch_npu.npu.amp.common:amp_definitely_not_available", Versions: since("2.1"),
				Reason: "Mixed precision is available when an NPU is.",
			},
			{
				Target: "torch.cuda.amp:autocast", Action: Fit, Source: "torch_npu.npu.amp:autocast",
				Versions: before("2.1"), Runtime: Vendor, Reason: older,
			},
			{
				Target: "torch.cuda.amp:GradScaler", Action: Fit, Source: "torch_npu.npu.amp:GradScaler",
				Versions: before("2.3"), Runtime: Vendor, Reason: older,
			},
		},
		each("custom_fwd custom_bwd", Entry{
			Target: "torch.cuda.amp:*", Action: Fit, Source: "torch_npu.npu.amp:*",
			Versions: before("2.4"), Runtime: Vendor, Reason: implicit,
		}),
		each("is_autocast_enabled set_autocast_enabled", Entry{
			Name: "torch.* before 2.4", Target: "torch:*", Action: Answer, Source: "torch.npu:*",
			Versions: before("2.4"), Runtime: Vendor, Reason: implicit,
		}),
		each("get set", Entry{
			Name: "torch.*_autocast_gpu_dtype before 2.4", Target: "torch:*_autocast_gpu_dtype", Action: Answer,
			Source: "torch.npu:*_autocast_dtype", Versions: before("2.4"), Runtime: Vendor, Reason: implicit,
		}),
		each("is_autocast_enabled set_autocast_enabled get_autocast_gpu_dtype set_autocast_gpu_dtype", Entry{
			Target: "torch:*", Action: Wrap, Source: "._autocast:*", Versions: since("2.4"), Reason: implicit,
		}),
	)
}

package patches

import "slices"

func distributed() []Entry {
	const c10d = "torch.distributed.distributed_c10d"
	backend := map[string]Kind{"backend": Backend}
	return slices.Concat(
		[]Entry{
			{
				Target: c10d + ":Backend.__new__", Action: Translate, Arguments: map[string]Kind{"name": Backend},
				Reason: "Every call that makes a group reads its backend string here, whenever it was imported.",
			},
			{
				Target: c10d + ":BackendConfig.__init__", Action: Translate, Arguments: backend,
				Reason: "Libraries parse backend strings with it.",
			},
			{
				Name: "gloo for CUDA tensors", Target: c10d + ":BackendConfig.__init__", Action: Wrap,
				Source: "._distributed:gloo_serves_the_npu", Versions: since("2.7"),
				Reason: "Gloo takes CUDA's tensors but not the NPU's, so in the user's groups HCCL carries those.",
			},
			{
				Target: "torch.nn.parallel.distributed:DistributedDataParallel._check_comm_hook", Action: Wrap,
				Source: "._distributed:allow_bf16_hooks", Reason: "It would refuse the bfloat16 hooks in a build without NCCL.",
			},
			{
				Target: "torch.distributed.device_mesh:DeviceMesh.__init__", Action: Translate,
				Arguments: map[string]Kind{"device_type": DeviceType}, Versions: since("2.2"),
				Reason: "A mesh keeps its device type as text, and compares tensors' devices with it.",
			},
		},
		alsoIn(c10d, []Entry{
			{
				Target: "torch.distributed:ProcessGroupNCCL", Action: Alias, Presence: Created,
				Source: "torch_npu:_C._distributed_c10d.ProcessGroupHCCL", Versions: since("2.1"),
				Reason: "Scripts make their `pg_options` from it.",
			},
			{
				Target: "torch.distributed:is_nccl_available", Action: Answer, Source: "._distributed:is_hccl_available",
				Reason: "The user's code hears whether HCCL is.",
			},
			{
				Target: "torch.distributed:is_backend_available", Action: Translate, Arguments: backend,
				Versions: since("2.1"), Reason: "`nccl` is available when `hccl` is.",
			},
		}),
	)
}

func profiling() []Entry {
	const (
		activity = "A request for CUDA activity records the NPU's."
		bracket  = "Starting and stopping an outside profiler leave MSTX marks."
		vendors  = "Only the vendor's profiler sees a card's kernels."
	)
	return slices.Concat(
		[]Entry{
			{
				Target: "torch.profiler.profiler:_KinetoProfile.__init__", Action: Translate,
				Arguments: map[string]Kind{"activities": Activities}, Versions: since("2.7"), Runtime: Builtin, Reason: activity,
			},
			{
				Target: "torch.autograd.profiler:profile.__init__", Action: Wrap, Source: "._profiling:autograd_profile",
				Versions: since("2.7"), Runtime: Builtin, Reason: activity,
			},
			{Target: "torch.profiler:profile", Action: Wrap, Source: "._profiling:vendor_profile", Runtime: Vendor, Reason: vendors},
		},
		each("schedule tensorboard_trace_handler ProfilerAction", Entry{
			Target: "torch.profiler:*", Action: Alias, Source: "torch_npu.profiler:*", Runtime: Vendor, Reason: vendors,
		}),
		[]Entry{{
			Name: "torch.cuda.nvtx", Target: "torch.cuda.nvtx:_nvtx", Action: Alias, Source: "._profiling:nvtx",
			Reason: "NVTX marks and ranges become Ascend's, which are called MSTX.",
		}},
		each("start stop", Entry{Target: "torch.cuda.profiler:*", Action: Wrap, Source: "._profiling:*", Reason: bracket}),
		[]Entry{
			{Target: "torch.cuda:cudart", Action: Answer, Source: "._profiling:cudart", Reason: bracket},
			{Target: "torch.cuda:check_error", Action: Wrap, Source: "._profiling:check_error", Reason: bracket},
		},
	)
}

func customOps() []Entry {
	const lent = "A kernel that the user's code registers for CUDA serves the NPU, unless that has its own."
	registration := []Entry{
		{
			Target: "torch._C:_dispatch_key_for_device", Action: Wrap, Source: "._kernels:key_for_device",
			Versions: since("2.4"), Reason: lent,
		},
		{Target: "torch.library:Library.impl", Action: Wrap, Source: "._kernels:impl", Versions: since("2.4"), Reason: lent},
	}
	return slices.Concat(registration, each("library _library.custom_ops", Entry{
		Target: "torch.*:_cast", Action: Translate, Arguments: map[string]Kind{"device_type": DeviceType},
		Versions: since("2.7"), Reason: "`register_autocast` casts only the inputs on the device that it was given.",
	}))
}

func compilers() []Entry {
	const sameAnswers = "Compiled code gets the same answer to \"is this CUDA?\" as eager code."
	return slices.Concat(
		[]Entry{
			{
				Target: "torch._dynamo.variables.tensor:TensorVariable.method_attr_is_cuda", Action: Wrap,
				Source: "._dynamo:is_cuda", Versions: since("2.5"), Reason: sameAnswers,
			},
			{
				Target: "torch._dynamo.variables.tensor:TensorVariable.call_method", Action: Wrap,
				Source: "._dynamo:convert_by_name", Versions: since("2.5"),
				Reason: "A graph can hold the name of a legacy tensor type, but not the NPU's class.",
			},
			{
				Target: "torch._dynamo.variables.constant:ConstantVariable", Action: Install,
				Source: "._dynamo:trace_device_type", Versions: since("2.5"), Reason: sameAnswers,
			},
			{
				Target: "torch._dynamo.variables.torch:constant_fold_functions", Action: Install,
				Source: "._dynamo:fold_replacements", Versions: since("2.5"),
				Reason: "A patched query is folded like its original, and breaks no graph.",
			},
			{
				Target: "torch._dynamo.eval_frame:skip_code", Action: Install, Source: "._dynamo:leave_answers_uncompiled",
				Versions: since("2.5"), Reason: "An answer depends on its caller's frame, which compiling it would hide.",
			},
		},
		each("include_paths library_paths", Entry{
			Target: "torch.utils.cpp_extension:*", Action: Translate, Arguments: map[string]Kind{"device_type": DeviceType},
			Versions: since("2.6"), Reason: "Given `cuda`, it would demand a CUDA toolkit.",
		}),
	)
}

package patches

import "slices"

func compilers() []Entry {
	const sameAnswers = "Compiled code gets the same answer to \"is this CUDA?\" as eager code."
	return slices.Concat(
		[]Entry{
			{
				Target: "torch._dynamo.variables.tensor:TensorVariable.method_attr_is_cuda", Action: Wrap,
				Source: "._dynamo:is_cuda", Versions: since("2.4"), Reason: sameAnswers,
			},
			{
				Target: "torch._dynamo.variables.tensor:TensorVariable.call_method", Action: Wrap,
				Source: "._dynamo:legacy_types", Versions: since("2.4"),
				Reason: "A graph can hold the name of a legacy tensor type, but not the NPU's class. " + sameAnswers,
			},
			{
				Target: "torch_npu.utils._dynamo:patch_TensorVariable_call_method", Action: Alias, Source: "._namespace:do_nothing",
				Versions: since("2.7"), Runtime: Vendor, Presence: Optional,
				Reason: "Run late, it would answer `x.type()` ahead of the mapping. Dynamo knows the NPU's types without it.",
			},
			{
				Target: "torch._dynamo.variables.constant:ConstantVariable", Action: Install,
				Source: "._dynamo:trace_device_type", Versions: since("2.4"), Reason: sameAnswers,
			},
			{
				Target: "torch._dynamo.variables.torch:constant_fold_functions", Action: Install,
				Source: "._dynamo:fold_replacements", Versions: since("2.4"),
				Reason: "A patched query is folded like its original, and breaks no graph.",
			},
			{
				Target: "torch._dynamo.eval_frame:skip_code", Action: Install, Source: "._dynamo:leave_answers_uncompiled",
				Versions: since("2.4"), Reason: "An answer depends on its caller's frame, which compiling it would hide.",
			},
		},
		each("include_paths library_paths", Entry{
			Target: "torch.utils.cpp_extension:*", Action: Translate, Arguments: map[string]Kind{"device_type": DeviceType},
			Versions: since("2.6"), Reason: "Given `cuda`, it would demand a CUDA toolkit.",
		}),
	)
}

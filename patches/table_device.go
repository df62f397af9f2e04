package patches

import "slices"

// Where PyTorch has no hook through which the built-in device could take part.
func builtinDevice() []Entry {
	const anyEvent = "Generic streams and events would refuse a `torch.npu.Event`."
	return slices.Concat(
		each("broadcast broadcast_out broadcast_coalesced scatter scatter_out gather gather_out", Entry{
			Target: "torch._C:_*", Action: Alias, Source: fits + "multi_card:*", Presence: Created,
			Runtime: Builtin, Reason: "DataParallel copies between cards through these, which know only CUDA.",
		}),
		alsoIn("torch.distributed.distributed_c10d", []Entry{{
			Target: "torch.distributed:_coalescing_manager", Action: Wrap, Source: fits + "coalescing:coalescing_manager",
			Versions: Versions{Since: "2.7"}, Runtime: Builtin,
			Reason: "After an exception in its block, the group's later calls would be put off for ever.",
		}}),
		[]Entry{{
			Target: "torch.nn.parallel.parallel_apply:torch", Action: Alias, Source: fits + "multi_card:torch_for_replicas",
			Versions: Versions{Since: "2.7", Before: "2.16"}, Runtime: Builtin,
			Reason: "DataParallel's replicas would ask CUDA for their device, stream and autocast.",
		}, {
			Target: "torch.nn.parallel.parallel_apply:_get_device_index", Action: Alias, Source: "torch._utils:_get_device_index",
			Runtime: Builtin, Reason: "It would refuse any device but CUDA's.",
		}, {
			Target: "torch.cuda.nccl:is_available", Action: Wrap, Source: fits + "multi_card:nccl_is_available",
			Runtime: Builtin, Reason: "In a CPU build, DataParallel's backward pass would warn that NCCL is missing.",
		}, {
			Target: "torch:Stream.record_event", Action: Wrap, Source: fits + "events:record_event",
			Versions: Versions{Since: "2.7"}, Runtime: Builtin, Reason: anyEvent,
		}, {
			Target: "torch:Event.elapsed_time", Action: Wrap, Source: fits + "events:elapsed_time",
			Versions: Versions{Since: "2.7"}, Runtime: Builtin, Reason: anyEvent,
		}, {
			Target: "torch._inductor.compile_fx:compile_fx", Action: Wrap, Source: fits + "compiler:compile_fx",
			Versions: Versions{Since: "2.7"}, Runtime: Builtin,
			Reason: "Inductor generates no code for the NPU, so a graph that touches it runs op by op.",
		}},
	)
}

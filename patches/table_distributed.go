package patches

import "slices"

func distributed() []Entry {
	const c10d = "torch.distributed.distributed_c10d"
	const groupDst = "The vendor replaces it with a function that lacks `group_dst`."
	backend := map[string]Kind{"backend": Backend}
	return slices.Concat(
		[]Entry{
			{
				Target: c10d + ":Backend.__new__", Action: Translate, Arguments: map[string]Kind{"name": Backend},
				Essential: true,
				Reason:    "Every call that makes a group reads its backend string here, whenever it was imported.",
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
				Target: "torch.distributed:ProcessGroup.barrier", Action: Wrap, Source: "._distributed:gloo_barrier_on_the_host",
				Versions: since("2.7"), Reason: "A `gloo` group that is bound to a device would wait in HCCL, whose timeouts are far shorter.",
			},
			{
				Target: c10d + ":_shutdown_backend", Action: Wrap, Source: "._distributed:shut_down_nothing",
				Versions: before("2.7"), Runtime: Vendor, Presence: Optional,
				Reason: "In a CUDA build it would take HCCL for NCCL, and call a method that only that has.",
			},
			{
				Name: "ProcessGroupNCCL.Options", Target: "torch_npu:_C._distributed_c10d.ProcessGroupHCCL.Options", Action: Install,
				Source: "._distributed:take_nccl_options", Versions: since("2.1"),
				Reason: "HCCL's options take no argument, and have no `config`. What is set in that is ignored, with a warning.",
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
		// On the built-in runtime, this stands in front of the finding that the vendor's would refuse the call.
		each("gather", Entry{
			Target: "torch.distributed:*", Action: Wrap, Source: "._distributed:*", Versions: since("2.6"), Reason: groupDst,
		}),
		each("distributed:gather_object distributed.distributed_c10d:gather_object", Entry{
			Target: "torch.*", Action: Wrap, Source: "._distributed:gather_object", Versions: since("2.6"), Runtime: Vendor, Reason: groupDst,
		}),
		each("gather", Entry{
			Target: c10d + ":*", Action: Wrap, Source: "._distributed:*", Versions: since("2.6"), Runtime: Vendor, Reason: groupDst,
		}),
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

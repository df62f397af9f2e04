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

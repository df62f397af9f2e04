package patches

// The hooks for an outside device that torch 2.0 lacks, as far as FSDP needs.
func builtinOnTorch20() []Entry {
	const (
		home     = "torch_npu_go._builtin.torch20."
		c10d     = "torch.distributed.distributed_c10d"
		methods  = "Later releases generate it for an outside device."
		storages = "The bindings refuse an npu storage."
		seeds    = "It would not seed the NPU."
		rewinds  = "It would recompute with other dropout masks, and give wrong gradients."
		refused  = "On the NPU it would be skipped in silence or fail obscurely, so it raises."
		carrier  = "`hccl` passes a group to and from C++ through these."
		strings  = "It knows no backend for an outside device, and no string such as `cpu:gloo,npu:hccl`."
		deviceID = "It takes `device_id`, as later releases do."
		barrier  = "A barrier would look for the CPU's backend, and refuse `device_ids`."
		guards   = "The guard can be used in a `with` block."
	)
	add := func(target, source, reason string) Entry {
		return Entry{Target: target, Action: Alias, Source: home + source, Presence: Created, Reason: reason}
	}
	wrap := func(target, source, reason string) Entry {
		return Entry{Target: target, Action: Wrap, Source: home + source, Reason: reason}
	}
	// For a package that has imported the name from the module where it is wrapped.
	follow := func(pkg, module, name, reason string) Entry {
		return Entry{Target: pkg + ":" + name, Action: Alias, Source: module + ":" + name, Reason: reason}
	}
	entries := onBuiltin(
		each("__enter__ __exit__", add("torch._C:_DisableFuncTorch.*", "dispatcher:keep_guard", guards)),
		each("__enter__ __exit__", add("torch._C:_DisableTorchDispatch.*", "dispatcher:keep_guard", guards)),
		each("Tensor UntypedStorage TypedStorage", add("torch:*.is_npu", "tensors:is_npu", methods)),
		[]Entry{
			add("torch:Tensor.npu", "tensors:tensor_to_npu", methods),
			add("torch:UntypedStorage.npu", "tensors:storage_to_npu", methods),
			add("torch:TypedStorage.npu", "tensors:typed_storage_to_npu", methods),
			add("torch.nn:Module.npu", "tensors:module_to_npu", methods),
			add("torch._C:_get_privateuse1_backend_name", "dispatcher:backend_name", "Libraries ask it for the outside device's name."),
			wrap("torch.library:Library.__init__", "dispatcher:library", "Only this class refuses a `FRAGMENT`."),

			wrap("torch:UntypedStorage.resize_", "tensors:resize", storages),
			wrap("torch:UntypedStorage.clone", "tensors:clone", storages),
			wrap("torch:UntypedStorage.copy_", "tensors:copy", storages),
			wrap("torch:Tensor.set_", "tensors:set_", storages),

			wrap("torch.random:manual_seed", "seeds:manual_seed", seeds),
			wrap("torch.random:seed", "seeds:seed", seeds),
			follow("torch", "torch.random", "manual_seed", seeds),
			follow("torch", "torch.random", "seed", seeds),
			wrap("torch.utils.checkpoint:CheckpointFunction.forward", "recomputation:reentrant", rewinds),
			wrap("torch.utils.checkpoint:_checkpoint_without_reentrant", "recomputation:not_reentrant", rewinds),

			wrap("torch:Tensor.pin_memory", "refusals:pin_memory", refused),
			wrap("torch:Tensor.new", "refusals:new", refused),
			wrap("torch.amp.autocast_mode:autocast.__init__", "refusals:autocast", refused),
			wrap("torch.cuda.amp.grad_scaler:GradScaler.__init__", "refusals:grad_scaler", refused),
			wrap("torch._subclasses.fake_tensor:FakeTensorMode.from_tensor", "refusals:from_tensor", refused),

			add(c10d+":ProcessGroup.boxed", "c10d:boxed", carrier),
			add(c10d+":ProcessGroup.unbox", "c10d:unbox", carrier),
			wrap(c10d+":ProcessGroup.__init__", "c10d:construct", carrier),
			wrap(c10d+":Backend.register_backend", "c10d:register_backend", strings),
			wrap(c10d+":BackendConfig.__init__", "c10d:configure", strings),
			wrap(c10d+":init_process_group", "c10d:initialise", deviceID),
			follow("torch.distributed", c10d, "init_process_group", deviceID),
			wrap(c10d+":_new_process_group_helper", "c10d:new_group", barrier),
			wrap(c10d+":barrier", "c10d:barrier", barrier),
			follow("torch.distributed", c10d, "barrier", barrier),
			wrap(c10d+":_get_pg_device", "c10d:device_for_objects", "Objects would travel as CPU tensors, which `hccl` refuses."),
		},
	)
	for i := range entries {
		entries[i].Versions = before("2.1")
	}
	return entries
}

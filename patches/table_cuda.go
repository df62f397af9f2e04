package patches

import "slices"

func deviceStrings() []Entry {
	return []Entry{{
		Name: "device strings", Target: "torch:device", Action: Install, Source: "._device_strings:parse_cuda_as_npu",
		Reason: "Every device string is parsed in one C++ constructor, which then reads `cuda` as `npu`.",
	}}
}

func environmentVariables() []Entry {
	return []Entry{{
		Name: "environment variables", Target: "os:putenv", Action: Install, Source: "._environment:follow",
		Reason: "Ascend's variables follow CUDA's and NCCL's, also when a script sets those after the import.",
	}}
}

func questions() []Entry {
	const rule = "The user's code hears of the NPU; packages that know about NPUs hear the truth."
	return slices.Concat(
		each("is_available device_count is_initialized", Entry{
			Target: "torch.cuda:*", Action: Answer, Source: "torch.npu:*", Reason: rule,
		}),
		each("Tensor storage._StorageBase UntypedStorage TypedStorage", Entry{
			Target: "torch:*.is_cuda", Action: Answer, Source: "._tensors:is_cuda", Reason: rule,
		}),
		[]Entry{
			{Target: "torch.nn.utils.rnn:PackedSequence.is_cuda", Action: Answer, Source: "._tensors:data_is_cuda", Reason: rule},
			{Target: "torch:device.type", Action: Answer, Source: "._device_type:of", Reason: rule},
			{
				Target: "torch.cuda:get_device_capability", Action: Answer, Source: "._namespace:get_device_capability",
				Reason: "Scripts compare it with a tuple, and the NPU's is `None`. They get `(8, 0)`.",
			},
		},
		each("SafeRepresenter Representer", Entry{
			Target: "yaml.representer:*.yaml_representers", Action: Install, Source: "._device_type:write_as_text",
			Reason: "A device's type must reach a YAML file as plain text.",
		}),
		each("_lazy_init _lazy_call", Entry{
			Target: "torch.cuda:*", Action: Answer, Source: "torch.npu:*",
			Reason: "Scripts start the NPU with these; PyTorch needs them to refuse what only CUDA can do.",
		}),
	)
}

// mirror makes names in torch.cuda the objects of the same name in torch.npu.
func mirror(presence Presence, reason, names string) []Entry {
	return each(names, Entry{
		Target: "torch.cuda:*", Action: Alias, Source: "torch.npu:*", Presence: presence, Reason: reason,
	})
}

// adapt is for a name whose NPU counterpart lacks some of CUDA's arguments.
func adapt(names string) []Entry {
	return each(names, Entry{
		Target: "torch.cuda:*", Action: Wrap, Source: "._namespace:*",
		Reason: "The NPU's function, under CUDA's signature.",
	})
}

func cudaNamespace() []Entry {
	const (
		devices = "Devices are the NPU's."
		streams = "Streams and events are the NPU's."
		handles = "A handle goes by CUDA's name too."
		random  = "Random state is the NPU's."
		memory  = "Memory and its statistics are the NPU's."
		graphs  = "Graphs are the NPU's, where it has them."
	)
	return slices.Concat(
		mirror("", devices, "init current_device set_device device device_of synchronize is_bf16_supported"),
		mirror(Optional, devices, `_is_in_bad_fork _sleep current_blas_handle ipc_collect utilization
			get_sync_debug_mode set_sync_debug_mode`),
		adapt("get_device_name get_device_properties can_device_access_peer"),
		each("_exchange_device _maybe_exchange_device", Entry{
			Target: "torch.cuda:*", Action: Wrap, Source: "._namespace:exchange_device", Versions: since("2.1"),
			Reason: "Compiled code enters `torch.cuda.device` through these.",
		}),
		[]Entry{{
			Target: "torch.cuda:_get_device_index", Action: Alias, Source: "torch_npu.npu:_get_device_index",
			Presence: Optional, Reason: devices,
		}, {
			Target: "torch.cuda._utils:_get_device_index", Action: Answer, Source: "torch_npu.npu:_get_device_index",
			Presence: Optional, Reason: devices,
		}},

		alsoIn("torch.cuda.streams", mirror("", streams, "Stream Event")),
		alsoIn("torch.cuda.streams", mirror(Optional, streams, "ExternalStream")),
		mirror("", streams, "stream set_stream current_stream default_stream"),
		mirror(Optional, streams, "StreamContext"),
		[]Entry{{
			Target: "torch.cuda:get_stream_from_external", Action: Wrap, Source: "._namespace:get_stream_from_external",
			Presence: Optional, Reason: streams,
		}, {
			Target: "torch_npu.npu:Stream.cuda_stream", Action: Alias, Source: "torch_npu.npu:Stream.npu_stream",
			Presence: Created, Reason: handles,
		}, {
			Target: "torch_npu.npu:Event.cuda_event", Action: Alias, Source: "torch_npu.npu:Event.npu_event",
			Presence: Created, Reason: handles,
		}},

		alsoIn("torch.cuda.random", mirror("", random, `manual_seed manual_seed_all seed seed_all initial_seed
			get_rng_state set_rng_state get_rng_state_all set_rng_state_all`)),
		mirror(Optional, random, "_get_generator _get_rng_state_offset _set_rng_state_offset"),
		[]Entry{{
			Target: "torch.cuda:default_generators", Action: Install, Source: "._namespace:forward_look_ups",
			Reason: "The NPU makes its generators when it starts, so they are looked up at each use, like the names that only `torch.npu` has.",
		}},

		alsoIn("torch.cuda.memory", mirror(Optional, memory, `empty_cache mem_get_info memory_stats
			memory_stats_as_nested_dict memory_summary memory_allocated max_memory_allocated
			memory_reserved max_memory_reserved memory_cached max_memory_cached reset_peak_memory_stats
			reset_accumulated_memory_stats reset_max_memory_allocated reset_max_memory_cached
			get_per_process_memory_fraction set_per_process_memory_fraction caching_allocator_alloc
			caching_allocator_delete get_allocator_backend change_current_allocator MemPool
			host_memory_stats host_memory_stats_as_nested_dict reset_accumulated_host_memory_stats
			reset_peak_host_memory_stats`)),
		alsoIn("torch.cuda.memory", adapt("memory_snapshot")),
		alsoIn("torch.cuda.memory", []Entry{{
			Target: "torch.cuda:use_mem_pool", Action: Wrap, Source: "._namespace:use_mem_pool", Presence: Optional, Reason: memory,
		}}),
		each("_record_memory_history _snapshot _dump_snapshot _set_allocator_settings", Entry{
			Target: "torch.cuda.memory:*", Action: Alias, Source: "torch_npu.npu:memory.*", Presence: Optional, Reason: memory,
		}),
		[]Entry{{
			Target: "torch:_C._host_emptyCache", Action: Alias, Source: "torch_npu:_C._npu_hostEmptyCache",
			Presence: Created, Versions: since("2.7"), Reason: memory,
		}},

		alsoIn("torch.cuda.graphs", slices.Concat(
			mirror(Optional, graphs, "graph graph_pool_handle is_current_stream_capturing make_graphed_callables"),
			[]Entry{{Target: "torch.cuda:CUDAGraph", Action: Alias, Source: "torch.npu:NPUGraph", Presence: Optional, Reason: graphs}},
		)),
	)
}

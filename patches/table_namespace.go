package patches

import (
	"slices"
	"strings"
)

// fit serves names in torch.cuda with those of the same name in torch.npu,
// unless the pattern has another source.
func fit(names string, pattern Entry) []Entry {
	pattern.Target, pattern.Action = "torch.cuda:*", Fit
	if pattern.Source == "" {
		pattern.Source = "torch.npu:*"
	}
	return each(names, pattern)
}

func mirror(presence Presence, reason, names string) []Entry {
	return fit(names, Entry{Presence: presence, Reason: reason})
}

// adapt is for a name whose result takes some work.
func adapt(presence Presence, reason, names string) []Entry {
	return each(names, Entry{
		Target: "torch.cuda:*", Action: Wrap, Source: "._namespace:*", Presence: presence, Reason: reason,
	})
}

func cudaNamespace() []Entry {
	return slices.Concat(cudaDevices(), cudaStreams(), cudaRandom(), cudaMemory(), cudaGraphs())
}

func cudaDevices() []Entry {
	const reason = "Devices are the NPU's."
	return slices.Concat(
		essential(mirror("", reason, "current_device set_device device synchronize")),
		mirror("", reason, "init device_of"),
		mirror(Optional, reason, `_is_in_bad_fork _sleep current_blas_handle utilization
			get_sync_debug_mode set_sync_debug_mode`),
		fit("is_bf16_supported", Entry{Moot: []string{"including_emulation"}, Reason: reason}),
		fit("can_device_access_peer", Entry{
			Renamed: map[string]string{"device": "device_id", "peer_device": "peer_device_id"}, Reason: reason,
		}),
		fit("ipc_collect", Entry{
			Fallback: "._namespace:do_nothing", Presence: Optional,
			Reason: "A release that shares no memory between processes has none to collect.",
		}),
		adapt("", reason, "get_device_name get_device_properties"),
		mirror(Optional, "No release has these yet, so they raise that they are unsupported.",
			`clock_rate current_solver_handle memory_usage power_draw temperature caching_allocator_disabled
			execute_on_streams export_dot export_graph_data HostMemPool LocalizedAllocator`),
		each("_exchange_device _maybe_exchange_device", Entry{
			Target: "torch.cuda:*", Action: Wrap, Source: "._namespace:exchange_device", Versions: since("2.1"),
			Reason: "Compiled code enters `torch.cuda.device` through these.",
		}),
		[]Entry{{
			Target: "torch.cuda:_get_device_index", Action: Alias, Source: "torch_npu.npu:_get_device_index",
			Presence: Optional, Reason: reason,
		}, {
			Target: "torch.cuda._utils:_get_device_index", Action: Answer, Source: "torch_npu.npu:_get_device_index",
			Presence: Optional, Reason: reason,
		}},
	)
}

func cudaStreams() []Entry {
	const (
		reason  = "Streams and events are the NPU's."
		handles = "A handle goes by CUDA's name too."
	)
	return slices.Concat(
		alsoIn("torch.cuda.streams", mirror("", reason, "Stream Event")),
		alsoIn("torch.cuda.streams", mirror(Optional, reason, "ExternalStream")),
		mirror("", reason, "stream set_stream current_stream default_stream"),
		fit("StreamContext", Entry{
			Fallback: "._namespace:StreamContext", Renamed: map[string]string{"stream": "stream_ctx"}, Presence: Optional, Reason: reason,
		}),
		adapt(Optional, reason, "get_stream_from_external"),
		[]Entry{{
			Target: "torch_npu.npu:Stream.cuda_stream", Action: Alias, Source: "torch_npu.npu:Stream.npu_stream",
			Presence: Created, Reason: handles,
		}, {
			Target: "torch_npu.npu:Event.cuda_event", Action: Alias, Source: "torch_npu.npu:Event.npu_event",
			Presence: Created, Reason: handles,
		}, {
			Target: "torch:_C._cuda_getCurrentRawStream", Action: Alias, Source: "._namespace:current_raw_stream",
			Presence: Created, Reason: handles,
		}},
	)
}

func cudaRandom() []Entry {
	const reason = "Random state is the NPU's."
	return slices.Concat(
		alsoIn("torch.cuda.random", mirror("", reason, `manual_seed manual_seed_all seed seed_all initial_seed
			get_rng_state set_rng_state get_rng_state_all set_rng_state_all`)),
		mirror(Optional, reason, "_get_generator _get_rng_state_offset _set_rng_state_offset"),
		[]Entry{{
			Target: "torch.cuda:default_generators", Action: Install, Source: "._namespace:forward_look_ups",
			Reason: "The NPU makes its generators when it starts, so they are looked up at each use, like the names that only `torch.npu` has.",
		}},
	)
}

func cudaMemory() []Entry {
	const reason = "Memory and its statistics are the NPU's."
	inMemory := func(name string, entry Entry) Entry {
		entry.Target, entry.Action, entry.Presence, entry.Reason = "torch.cuda.memory:"+name, Fit, Optional, reason
		entry.Source = "torch_npu.npu:memory." + name
		return entry
	}
	traces := []string{"augment_with_fx_traces"}
	return slices.Concat(
		alsoIn("torch.cuda.memory", slices.Concat(
			mirror(Optional, reason, `empty_cache mem_get_info memory_stats
				memory_stats_as_nested_dict memory_summary memory_allocated max_memory_allocated
				memory_reserved max_memory_reserved memory_cached max_memory_cached reset_peak_memory_stats
				reset_accumulated_memory_stats reset_max_memory_allocated reset_max_memory_cached
				get_per_process_memory_fraction set_per_process_memory_fraction caching_allocator_alloc
				caching_allocator_delete get_allocator_backend change_current_allocator MemPoolContext
				host_memory_stats host_memory_stats_as_nested_dict reset_accumulated_host_memory_stats
				reset_peak_host_memory_stats`),
			fit("MemPool", Entry{
				Tuning: strings.Fields("use_on_oom no_split symmetric"), Moot: []string{"include_traces"},
				Presence: Optional, Reason: reason,
			}),
			fit("caching_allocator_enable", Entry{
				Fallback: "._namespace:do_nothing", Tuning: []string{"value"}, Presence: Optional, Reason: reason,
			}),
			adapt("", reason, "memory_snapshot"),
			adapt(Optional, reason, "use_mem_pool"),
		)),
		adapt(Optional, reason, "device_memory_used"),
		[]Entry{
			inMemory("_snapshot", Entry{Tuning: traces}),
			inMemory("_dump_snapshot", Entry{Tuning: traces}),
			inMemory("_set_allocator_settings", Entry{
				Fallback: "._namespace:do_nothing", Renamed: map[string]string{"env": "settings"}, Tuning: []string{"env"},
			}),
			{
				// The vendor's function of this name passes any argument on to the one that has a signature.
				Target: "torch.cuda.memory:_record_memory_history", Action: Fit,
				Source: "torch_npu.npu:memory._record_memory_history_impl", Fallback: "torch_npu.npu:memory._record_memory_history",
				Tuning:   strings.Fields("clear_history compile_context global_record_annotations skip_actions"),
				Presence: Optional, Reason: reason,
			},
			{
				Name: "torch.cuda.memory._record_memory_history(True)", Target: "torch.cuda.memory:_record_memory_history",
				Action: Wrap, Source: "._namespace:record_memory_history", Presence: Optional, Runtime: Vendor,
				Reason: "A bool selects CUDA's older parameters, which its signature does not show and the vendor's lacks.",
			},
			{
				Target: "torch_npu.npu:MemPool.snapshot", Action: Alias, Source: "._namespace:pool_snapshot",
				Presence: Created, Runtime: Vendor, Reason: "The vendor's pools have no such method.",
			},
			{
				Target: "torch:_C._host_emptyCache", Action: Alias, Source: "torch_npu:_C._npu_hostEmptyCache",
				Presence: Created, Versions: since("2.7"), Reason: reason,
			},
		},
		each("cuda cuda.memory", Entry{
			Name: "torch.*.mem_get_info with no index", Target: "torch.*:mem_get_info", Action: Translate,
			Arguments: map[string]Kind{"device": DeviceIndex}, Runtime: Vendor,
			Reason: "Up to 2.9, the vendor's refuses a device that has no index.",
		}),
	)
}

func cudaGraphs() []Entry {
	const reason = "Graphs are the NPU's, where it has them."
	tuning := strings.Fields(`annotation_config capture_error_mode check_input_liveness enable_annotations
		keep_graph num_rng_states`)
	return alsoIn("torch.cuda.graphs", slices.Concat(
		mirror(Optional, reason, "graph_pool_handle"),
		fit("graph make_graphed_callables", Entry{
			Renamed: map[string]string{"cuda_graph": "npu_graph"}, Tuning: tuning, Presence: Optional, Reason: reason,
		}),
		fit("CUDAGraph", Entry{Source: "torch.npu:NPUGraph", Tuning: tuning, Presence: Optional, Reason: reason}),
		fit("is_current_stream_capturing", Entry{Fallback: "._namespace:never", Presence: Optional, Reason: reason}),
	))
}

package patches

import "slices"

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
			{
				Target: "torch.profiler:profile", Action: Fit, Source: "._vendor_profiler:profile", Runtime: Vendor,
				Reason: vendors,
				Tuning: []string{"custom_trace_id_callback", "execution_trace_observer", "post_processing_timeout_s"},
			},
			{
				Target: "torch.profiler:tensorboard_trace_handler", Action: Fit, Source: "torch_npu.profiler:tensorboard_trace_handler",
				Tuning: []string{"use_gzip"}, Runtime: Vendor, Reason: vendors,
			},
			{Target: "torch.profiler:schedule", Action: Wrap, Source: "._vendor_profiler:schedule", Runtime: Vendor, Reason: vendors},
			{
				Target: "torch.profiler:supported_activities", Action: Wrap, Source: "._vendor_profiler:supported_activities",
				Runtime: Vendor, Reason: "Older releases list only the CPU, so a profile of all that is supported would miss the card.",
			},
			{Target: "torch.profiler:ProfilerAction", Action: Alias, Source: "torch_npu.profiler:ProfilerAction", Runtime: Vendor, Reason: vendors},
		},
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

package patches

import "slices"

func workarounds() []Entry {
	const channelsLast = "Asked for `channels_last` on an NPU, it copies into a tensor with those strides. The object stays the same."
	return slices.Concat(
		[]Entry{
			{
				Name: "findings", Target: "torch:Tensor", Action: Install, Source: "._workarounds.plans:serve",
				Essential: true, Reason: "Findings stop offering the workarounds once they are on.",
			},
			{
				Name: "ops and collectives", Target: "torch.library:Library", Action: Install,
				Source: "._workarounds.lookout:watch", Versions: since("2.4"),
				Reason: "A call that the rules refuse is made another way. An op is watched only once the card has a tensor that it could refuse.",
			},
			{
				Target: "torch.distributed:ProcessGroup._start_coalescing", Action: Wrap,
				Source: "._workarounds.afterwards:start_coalescing", Versions: since("2.4"),
				Reason: "The calls in a coalescing block have no work of their own to follow.",
			},
			{
				Target: "torch.distributed:ProcessGroup._end_coalescing", Action: Wrap,
				Source: "._workarounds.afterwards:end_coalescing", Versions: since("2.4"),
				Reason: "What a workaround has left to do follows the block's work.",
			},
			{
				Target: "torch.distributed:Work.wait", Action: Wrap,
				Source: "._workarounds.afterwards:waiting", Versions: since("2.4"),
				Reason: "A workaround's work is made of a future, and torch's wait for that takes no timeout and raises no failure.",
			},
			{
				Name: "torch.nn.functional.scaled_dot_product_attention", Target: "torch:_C._nn.scaled_dot_product_attention",
				Action: Install, Source: "._workarounds.attention:watch",
				Reason: "A call that a card refuses, as for its mask's dtype, takes PyTorch's plain path. The object stays the same.",
			},
			{
				Name: "workarounds under dynamo", Target: "torch._dynamo.eval_frame:skip_code", Action: Install,
				Source: "._workarounds.lookout:leave_uncompiled", Versions: since("2.1"),
				Reason: "Between two graphs, dynamo would take a workaround for the user's code.",
			},
		},
		each("to contiguous clone cpu type float double half bfloat16 cfloat cdouble bool byte char short int long", Entry{
			Target: "torch:Tensor.*", Action: Install, Source: "._workarounds.memory_formats:method", Reason: channelsLast,
		}),
		each("empty empty_like zeros_like ones_like full_like rand_like randn_like randint_like clone", Entry{
			Target: "torch:*", Action: Install, Source: "._workarounds.memory_formats:function", Reason: channelsLast,
		}),
	)
}

package patches

import "slices"

// Where PyTorch has no hook through which the built-in device could take part.
func builtinDevice() []Entry {
	const builtin = "torch_npu_go._builtin."
	return slices.Concat(
		each("broadcast broadcast_out broadcast_coalesced scatter scatter_out gather gather_out", Entry{
			Target: "torch._C:_*", Action: Alias, Source: builtin + "multi_card:*", Presence: Created,
			Runtime: Builtin, Reason: "DataParallel copies between cards through these, which know only CUDA.",
		}),
		[]Entry{{
			Target: "torch._inductor.compile_fx:compile_fx", Action: Wrap, Source: builtin + "compiler:compile_fx",
			Versions: Versions{Since: "2.7"}, Runtime: Builtin,
			Reason: "Inductor generates no code for the NPU, so a graph that touches it runs op by op.",
		}},
	)
}

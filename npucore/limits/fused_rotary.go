package limits

import (
	"slices"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

const (
	rotaryKernel = "posembedding/rotary_position_embedding/op_host in hicann/ops-transformer"
	// The chips before the A2 take this way.
	rotaryBeforeA2 = "op_plugin/ops/aclops/RotaryMulKernelNpu.cpp"
)

// rotaryCall is not told its layout. The kernel guesses it from where the table is broadcast.
type rotaryCall struct {
	x, table, sine []int64
	isInterleaved  bool
	// A block of 32 bytes holds a whole number of half heads.
	isAligned bool
	cores     int64
}

// inRotary leaves out the calls with a `rotate` matrix, whose kernel is newer than the source.
func inRotary(breach func(rotaryCall) string) func(chips.Chip, Call) string {
	return func(chip chips.Chip, call Call) string {
		if call.Get("rotate").Given {
			return ""
		}
		x, inBlock := call.Get("input").Tensor(), int64(16)
		if x.DType == Float32 {
			inBlock = 8
		}
		return breach(rotaryCall{
			x: x.Shape, table: call.Get("r1").Tensor().Shape, sine: call.Get("r2").Tensor().Shape,
			isInterleaved: call.Get("rotary_mode").Text == "interleave",
			isAligned:     fromEnd(x.Shape, 1)/2%inBlock == 0, cores: int64(max(chip.VectorCores, 1)),
		})
	}
}

func (r rotaryCall) hasFourDimensions() bool { return len(r.x) == 4 && len(r.table) == 4 }

func (r rotaryCall) isBroadcast(dim int) bool { return r.table[dim] != r.x[dim] }

// hasKnownLayout is for four dimensions.
func (r rotaryCall) hasKnownLayout() bool {
	longInTable := 0
	for _, size := range r.table[:3] {
		if size != 1 {
			longInTable++
		}
	}
	switch {
	case longInTable == 0: // one token, so the input must have a dimension for it
		return slices.Contains(r.x[:3], 1)
	case r.isInterleaved:
		return longInTable == 1
	}
	return longInTable == 1 || !r.isBroadcast(0)
}

// takenForBNSD returns B * N and S if the kernel for halves takes the call to be in that layout.
func (r rotaryCall) takenForBNSD() (rows, tokens int64) {
	if r.isInterleaved || !r.hasFourDimensions() || !r.isBroadcast(dimB) || !r.isBroadcast(dimN) || r.table[dimS] == 1 {
		return 0, 0
	}
	return r.x[dimB] * r.x[dimN], r.x[dimS]
}

func rotaryOps() map[string]fusedOp {
	const (
		notInBNSD = "when input is BNSD layout and B * N is large or D is not aligned, please do not use RotaryPositionEmbedding fusion operator"
		useBSND   = "Rotate before the heads are transposed, in BSND, or expand the tables over the batch."
	)
	return map[string]fusedOp{"npu_rotary_mul": {
		arguments: "input r1 r2 rotary_mode rotate",
		trial: "def f(x=(2, 4, 2), table=(1, 4, 1), sine=None, D=128, mode='half', dtype=float16): " +
			"op(*[t(*shape, D, dtype=dtype) for shape in (x, table, sine or table)], mode)",
		kernel: rotaryKernel,
		limits: []fusedLimit{
			{
				name: "rank", kind: findings.Shape, on: a2AndA3, source: rotaryKernel, breaks: "(4,), (4,)", keeps: "(1, 4, 1), (1, 4, 1)",
				breach: inRotary(func(r rotaryCall) string {
					return saying(len(r.x) != 3 && len(r.x) != 4, "the input must have 3 or 4 dimensions, but its shape is %v", r.x)
				}),
			},
			{
				name: "table_rank", kind: findings.Shape, on: a2AndA3, source: rotaryKernel, breaks: "(1, 2, 4), (4,)", keeps: "(1, 2, 4), (1, 1, 4)",
				remedy: "Unsqueeze the tables.",
				breach: inRotary(func(r rotaryCall) string {
					return saying(len(r.table) != len(r.x), "the tables must have as many dimensions as the input, but r1 is %v and the input %v", r.table, r.x)
				}),
			},
			{
				name: "equal_tables", kind: findings.Shape, on: a2AndA3, source: rotaryKernel, breaks: "sine=(2, 4, 1)", remedy: "Expand one to the other's shape.",
				breach: inRotary(func(r rotaryCall) string {
					return saying(!slices.Equal(r.table, r.sine), "cos shape and sin shape should be equal, but are %v and %v", r.table, r.sine)
				}),
			},
			{
				name: "table_layout", kind: findings.Shape, on: a2AndA3, source: rotaryKernel, breaks: "table=(1, 4, 2)", keeps: "table=(2, 4, 1)",
				remedy: "Expand the tables to the input's shape.",
				breach: inRotary(func(r rotaryCall) string {
					return saying(!r.isInterleaved && r.hasFourDimensions() && !r.hasKnownLayout(),
						"unknow input layout: the kernel has no way to spread tables of %v over an input of %v", r.table, r.x)
				}),
			},
			{
				name: "interleaved_table", kind: findings.Shape, on: a2AndA3, source: rotaryKernel, breaks: "table=(2, 4, 1), mode='interleave'", keeps: "mode='interleave'",
				remedy: "Fold the batch into the sequence.",
				breach: inRotary(func(r rotaryCall) string {
					return saying(r.isInterleaved && r.hasFourDimensions() && !r.hasKnownLayout(),
						"in interleave mode the tables may vary only along the sequence, but are %v for an input of %v", r.table, r.x)
				}),
			},
			{
				name: "short_sequence_in_bnsd", kind: findings.Shape, on: a2AndA3, source: rotaryKernel, remedy: useBSND,
				breaks: "(3, 11, 4), (1, 1, 4)", keeps: "(4, 8, 4), (1, 1, 4)",
				breach: inRotary(func(r rotaryCall) string {
					rows, tokens := r.takenForBNSD()
					return saying(r.isAligned && rows > 8*tokens, "%s. B * N is %d, which is over 8 times the %d tokens", notInBNSD, rows, tokens)
				}),
			},
			{
				name: "unaligned_head_in_bnsd", kind: findings.Shape, on: a2AndA3, source: rotaryKernel, remedy: useBSND,
				breaks: "(2, 2, 4), (1, 1, 4), D=40", keeps: "(2, 2, 4), (1, 1, 4), D=64",
				breach: inRotary(func(r rotaryCall) string {
					rows, tokens := r.takenForBNSD()
					size, tokensOfCore := fromEnd(r.x, 1), (tokens+r.cores-1)/r.cores
					return saying(!r.isAligned && size < 80 && 2*rows > tokensOfCore, "%s. Half a head of %d is no multiple of 32 bytes", notInBNSD, size)
				}),
			},
			{
				// For halves the kernel refuses more than 896.
				name: "head_size", kind: findings.Undocumented, on: a2AndA3, breaks: "D=896", keeps: "D=864",
				breach: inRotary(func(r rotaryCall) string {
					return saying(fromEnd(r.x, 1) >= 896, "the head size D must be below 896, but is %d", fromEnd(r.x, 1))
				}),
			},
			{
				// The page bounds B and N in the other mode too, but that kernel's code neither checks nor needs it.
				name: "interleaved_rows", kind: findings.Undocumented, on: a2AndA3,
				breaks: "(40, 2, 25), (1, 2, 1), mode='interleave'", keeps: "(37, 2, 27), (1, 2, 1), mode='interleave'",
				breach: inRotary(func(r rotaryCall) string {
					rows := int64(1)
					for n := 2; n <= len(r.x); n++ {
						if fromEnd(r.table, n) <= 1 {
							rows *= fromEnd(r.x, n)
						}
					}
					return saying(r.isInterleaved && rows >= 1000, "in interleave mode B * N must be below 1000, but is %d", rows)
				}),
			},
			{
				name: "rank_before_a2", kind: findings.Undocumented, on: on910Or310P, breaks: "(4, 2), (4, 1)", remedy: "Unsqueeze them.",
				breach: inRotary(func(r rotaryCall) string {
					return saying(len(r.x) != 4, "the input must have 4 dimensions, but its shape is %v", r.x)
				}),
			},
			{
				name: "mode_before_a2", kind: findings.Argument, on: on910Or310P, source: rotaryBeforeA2, breaks: "mode='interleave'",
				remedy: "Use the unfused PyTorch ops on this chip.",
				breach: inRotary(func(r rotaryCall) string { return saying(r.isInterleaved, "aclop only support rotary_mode with half") }),
			},
		},
	}}
}

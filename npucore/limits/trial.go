package limits

// Trial is how `torch-npu-go verify` measures a rule, on any runtime: two pieces of Python that
// differ little. They may use torch, F, dist, torch_npu and the names in cli/verify/vocabulary.py.
type Trial struct {
	// Breaks breaks the rule. Where a card gives another result, it asserts CUDA's.
	Breaks string `json:"breaks"`
	// Keeps passes on a card.
	Keeps string `json:"keeps"`
	// Ranks is the number of processes that make the calls, in an hccl group. Zero means no group.
	Ranks int `json:"ranks"`
	// Cards is the number that one process uses, if that is more than one.
	Cards int `json:"cards"`
	// Alone gives each piece a new process, whose device has not started. It may change settings.
	Alone bool `json:"alone"`
	// Warns is part of what the vendor prints on a slow path. It is empty if nothing is printed.
	Warns string `json:"warns"`
}

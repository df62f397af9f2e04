// Package findings keeps what a process did that Ascend would treat otherwise,
// and decides whether the user hears of it as a warning, an error or not again.
// Spotting such things is left to the limits and the ordering model.
package findings

// Kind is a class of finding. The values appear in reports, so they are fixed.
type Kind string

// The kinds.
const (
	DType              Kind = "dtype"
	Float64            Kind = "float64"
	Complex            Kind = "complex"
	BFloat16           Kind = "bfloat16"
	MemoryFormat       Kind = "memory_format"
	CPUFallback        Kind = "cpu_fallback"
	Collective         Kind = "collective"
	Shape              Kind = "shape"
	StreamRace         Kind = "stream_race"
	MemoryReuse        Kind = "memory_reuse"
	UnwaitedCollective Kind = "unwaited_collective"
)

// Effect is what a card does about a finding.
type Effect string

// The effects. A card warns of the two that it survives, and so does strict mode.
const (
	Fails    Effect = "fails"
	Corrupts Effect = "corrupts"
	Changes  Effect = "changes"
	Slows    Effect = "slows"
)

var preambles = map[Effect]string{
	Fails:    "On Ascend this fails: ",
	Corrupts: "On Ascend this can corrupt results: ",
	Changes:  "On Ascend this gives another result: ",
	Slows:    "On Ascend this is slow: ",
}

var kinds = map[Kind]struct {
	effect Effect
	remedy string
}{
	DType:              {Fails, "Cast the tensor to one of those dtypes first, or do this step on the CPU."},
	Float64:            {Changes, "Use float32, or move the tensor to the CPU before the cast."},
	Complex:            {Fails, "Call torch.npu.set_compile_mode(jit_compile=False), or keep the real and imaginary parts in real tensors."},
	BFloat16:           {Fails, "Use float16 where torch.npu.is_bf16_supported() is false."},
	MemoryFormat:       {Fails, "Leave out memory_format on the NPU."},
	CPUFallback:        {Slows, "Keep it out of the hot path, or compose it from ops that have NPU kernels."},
	Collective:         {Fails, "Cast the tensor to float32 or int32, and reduce with SUM, MIN or MAX."},
	Shape:              {Fails, "Keep the call within that limit, or use the unfused PyTorch ops."},
	StreamRace:         {Corrupts, "Make the later stream wait for the earlier one, with wait_stream or wait_event."},
	MemoryReuse:        {Corrupts, "Call tensor.record_stream(stream) for each other stream that uses the tensor, or wait for that stream before freeing it."},
	UnwaitedCollective: {Corrupts, "Call wait() on the collective's work before touching its tensors."},
}

// Finding is one thing that Ascend would treat otherwise.
type Finding struct {
	Kind    Kind   `json:"kind"`
	Effect  Effect `json:"effect"`
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
}

// New gives a finding the usual effect and remedy of its kind.
func New(kind Kind, message string) Finding {
	return Finding{kind, kinds[kind].effect, message, kinds[kind].remedy}
}

// Headline says what happens on a card, without the remedy.
func (f Finding) Headline() string { return preambles[f.Effect] + f.Message }

func (f Finding) String() string { return f.Headline() + "\n" + f.Remedy }

// Site is a line of the user's.
type Site struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

// Entry is a finding and where it was made.
type Entry struct {
	Site
	Finding
}

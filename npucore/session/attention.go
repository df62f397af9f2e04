package session

import (
	"strings"
	"sync"

	"torchnpugo/npucore/limits"
)

// attentionSwitch is use_compatible_impl, which the vendor's attention reads only at its first call.
type attentionSwitch struct {
	once         sync.Once
	isCompatible bool
}

func (s *Session) isCompatible() bool {
	const name = "TORCH_NPU_USE_COMPATIBLE_IMPL"
	value, set := s.Options.Get(name)
	if !set {
		value = strings.TrimSpace(s.environment()[name])
	}
	return value == "1"
}

// JudgeAttention says how the chip computes a call of scaled_dot_product_attention. The devices must have started.
func (s *Session) JudgeAttention(call *limits.SDPA) (limits.AttentionPath, limits.Judgement) {
	s.attention.once.Do(func() { s.attention.isCompatible = s.isCompatible() })
	call.Compatible = s.attention.isCompatible
	return call.Judge(s.Started().Chip())
}

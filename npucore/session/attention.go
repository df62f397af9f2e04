package session

import (
	"sync"

	"torchnpugo/npucore/limits"
	"torchnpugo/npucore/workarounds"
)

// attentionSwitch is use_compatible_impl, which the vendor's attention reads only at its first call.
type attentionSwitch struct {
	once         sync.Once
	isCompatible bool
}

// JudgeAttention says how the chip computes a call of scaled_dot_product_attention. The devices must have started.
func (s *Session) JudgeAttention(call *limits.SDPA) (limits.AttentionPath, limits.Judgement) {
	chip := s.Started().Chip()
	s.attention.once.Do(func() { s.attention.isCompatible = s.target(chip).Compatible })
	call.Compatible = s.attention.isCompatible
	path, judgement := call.Judge(chip)
	workarounds.MarkForAttention(chip, *call, judgement.Findings)
	return path, judgement
}

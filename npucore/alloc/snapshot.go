package alloc

// SegmentState is an entry of torch.npu.memory_snapshot.
type SegmentState struct {
	Address    uintptr      `json:"address"`
	Size       int64        `json:"total_size"`
	Allocated  int64        `json:"allocated_size"`
	Active     int64        `json:"active_size"`
	Requested  int64        `json:"requested_size"`
	Stream     int64        `json:"stream"`
	Class      string       `json:"segment_type"`
	Pool       [2]PoolID    `json:"segment_pool_id"`
	Expandable bool         `json:"is_expandable"`
	Blocks     []BlockState `json:"blocks"`
}

// BlockState is one block of a SegmentState.
type BlockState struct {
	Address   uintptr `json:"address"`
	Size      int64   `json:"size"`
	Requested int64   `json:"requested_size"`
	State     string  `json:"state"`
	Origin    int     `json:"origin"`
}

// Snapshot describes every segment, in order of address.
func (a *Allocator) Snapshot() []SegmentState {
	states := []SegmentState{}
	for _, s := range a.segmentsByAddress() {
		state := SegmentState{
			Address: s.first.address, Size: s.size, Stream: s.stream,
			Class: [...]string{small: "small", large: "large"}[s.class],
			Pool:  [2]PoolID{0, s.pool.id}, Expandable: a.Config.Expandable,
		}
		for b := s.first; b != nil; b = b.after {
			block := BlockState{Address: b.address, Size: b.size, Requested: b.requested, State: "inactive", Origin: b.origin}
			if b.inUse {
				block.State = "active_allocated"
				state.Allocated += b.size
				state.Requested += b.requested
			}
			state.Blocks = append(state.Blocks, block)
		}
		state.Active = state.Allocated
		states = append(states, state)
	}
	return states
}

package collective

// Buffers is the memory that a group's communicators would take on a card, outside its allocator.
// The group has one for collectives and batches, and one for each peer of its plain transfers. Each
// is made at its first call.
type Buffers struct {
	Group, Pair int64 // bytes for each communicator
	// Charge is called, with the group locked, to take bytes of a card, or with less than 0 to give them back.
	Charge func(card int, bytes int64)
}

type charge struct {
	card  int
	bytes int64
}

func (g *Group) chargeLocked(p *pending) {
	if g.Buffers.Charge == nil || p.Card == NoCard || len(g.Members) == 1 {
		return
	}
	isMade, bytes := &g.hasCommunicator, g.Buffers.Group
	if p.Op.direct() && p.Manner != Batched && !g.Order.OneStream {
		isMade, bytes = &g.pairs[p.Peer].hasCommunicator, g.Buffers.Pair
	}
	if !*isMade {
		*isMade, g.charges = true, append(g.charges, charge{p.Card, bytes})
		g.Buffers.Charge(p.Card, bytes)
	}
}

func (g *Group) refundLocked() {
	for _, c := range g.charges {
		g.Buffers.Charge(c.card, -c.bytes)
	}
	g.charges = nil
}

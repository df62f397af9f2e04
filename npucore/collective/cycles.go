package collective

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"torchnpugo/npucore/transport"
)

// A rank whose calls have stalled writes a ledger of them to the store, and looks in its peers'
// ledgers for calls that wait for one another. A ledger says only which calls follow which in the
// program. That stays true, so ledgers of different ages cannot show a cycle that is not there.

const (
	firstSearch   = 100 * time.Millisecond
	slowestSearch = time.Second
	longestLedger = 128
)

// A meeting names the calls, on several ranks, that finish together on a card.
type meeting struct {
	From, To int // of a transfer; else From is everyone, and To is everyone or the only rank
	Sequence uint64
}

const everyone = -1

type ledgerEntry struct {
	Meeting  meeting
	Title    string
	Stream   stream
	Batch    uint64
	Open     bool // more calls of its batch may come
	HoldsAll bool // whatever the rank posts later follows it
}

type ledger struct {
	Calls  []ledgerEntry // oldest first
	Posted []uint64      // for each queue
}

// searcher is the state of the search for cycles.
type searcher struct {
	busy, lacksStore bool
	last             time.Time
	written          string
	reported         meeting
}

// HoldAll says that the caller makes no other call until these have finished, and that on a card
// its later calls would wait for them too. With no tickets it stands for all pending calls.
func (g *Group) HoldAll(tickets []Ticket) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, index := range g.busy {
		for _, p := range g.queues[index].calls {
			p.holdsAll = p.holdsAll || len(tickets) == 0 || slices.Contains(tickets, ticketOf(index, p.header.sequence))
		}
	}
}

// searchLocked starts a search, if a call has stalled for this long and one is due.
func (g *Group) searchLocked(now time.Time, stalled time.Duration) {
	s := &g.search
	if g.Order.Found == nil || len(g.peers) < 2 || s.busy || s.lacksStore ||
		stalled < firstSearch || now.Sub(s.last) < min(stalled/4, slowestSearch) {
		return
	}
	// A cycle has a transfer in it. Jobs that make none leave the store alone.
	concerned := g.transfers != 0 || g.hasUnclaimedSend()
	if !concerned && (!g.Order.Strict || stalled < slowestSearch) {
		return
	}
	own := g.ledgerLocked()
	s.busy, s.last = true, now
	g.users.Add(1)
	go func() { // the store may block
		defer g.users.Done()
		var cycle []wait
		err := g.writeLedger(own)
		if err == nil && concerned {
			cycle, err = g.findCycle(own)
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		s.busy, s.lacksStore = false, err != nil
		if cycle != nil && g.err == nil {
			g.reportCycle(cycle)
		}
	}()
}

func (g *Group) hasUnclaimedSend() bool {
	for rank := range g.peers {
		if rank != g.Rank {
			if _, _, arrived := g.peek(rank, transport.Direct); arrived {
				return true
			}
		}
	}
	return false
}

func (g *Group) ledgerLocked() *ledger {
	var own ledger
	var calls []*pending
	for _, q := range g.queues {
		own.Posted = append(own.Posted, q.posted)
		calls = append(calls, q.calls[:min(len(q.calls), longestLedger)]...)
	}
	calls = slices.DeleteFunc(calls, func(p *pending) bool { return p.stream == noStream && p.header.manner != Grouped })
	slices.SortFunc(calls, func(a, b *pending) int { return cmp.Compare(a.serial, b.serial) })
	for _, p := range calls[:min(len(calls), longestLedger)] {
		own.Calls = append(own.Calls, ledgerEntry{g.meetingOf(p), g.title(p), p.stream, p.Batch, g.openBatches[p.Batch], p.holdsAll})
	}
	return &own
}

func (g *Group) meetingOf(p *pending) meeting {
	switch pattern := p.Op.pattern(); {
	case p.Op == Send:
		return meeting{g.Rank, p.Peer, p.header.sequence}
	case p.Op == Recv:
		return meeting{p.Peer, g.Rank, p.header.sequence}
	case len(g.Members) > 2 && (pattern.toRoot || pattern.fromRoot || p.Op == AllToAll):
		// On a card this may finish before some other rank has begun it.
		return meeting{everyone, g.Rank, p.header.sequence}
	}
	return meeting{everyone, everyone, p.header.sequence}
}

func (m meeting) involves(rank int) bool { return m.From == rank || m.To == rank || m.To == everyone }

// queueOn returns the queue in which a rank posts its part.
func (m meeting) queueOn(rank int) int {
	switch m.From {
	case everyone:
		return 0
	case rank:
		return queueOf(Send, m.To)
	}
	return queueOf(Recv, m.From)
}

func (e *ledgerEntry) sharesStreamWith(other *ledgerEntry) bool {
	a, b := e.Meeting, other.Meeting
	samePair := a.From == b.From && a.To == b.To || a.From == b.To && a.To == b.From
	return e.Stream == other.Stream && (e.Stream == groupStream || e.Stream == pairStream && samePair)
}

func (g *Group) ledgerKey(rank int) string { return fmt.Sprintf("hccl/%d/ledger/%d", g.epoch, rank) }

func (g *Group) writeLedger(own *ledger) error {
	text, err := json.Marshal(own)
	if err != nil || string(text) == g.search.written {
		return err
	}
	g.search.written = string(text)
	return g.host.Set(g.ledgerKey(g.Rank), text)
}

// readLedger returns nil if the rank has written none that makes sense.
func (g *Group) readLedger(rank int) (*ledger, error) {
	text, err := g.host.Get(g.ledgerKey(rank))
	var l ledger
	isOutside := func(e ledgerEntry) bool {
		m := e.Meeting
		return max(m.From, m.To) >= len(g.Members) || min(m.From, m.To) < everyone || m.From != everyone && m.To == everyone
	}
	if err != nil || json.Unmarshal(text, &l) != nil || len(l.Posted) != len(g.queues) || slices.ContainsFunc(l.Calls, isOutside) {
		return nil, err
	}
	return &l, nil
}

// A wait says that a rank's part in one meeting cannot begin before an earlier call of its own has finished.
type wait struct {
	rank           int
	later, earlier *ledgerEntry
	isFuture       bool // the rank has yet to post its part, and later is a peer's
}

// waitsOf lists what holds up a rank's part in the meeting of a call.
func (l *ledger) waitsOf(rank int, call *ledgerEntry) (waits []wait) {
	position := slices.IndexFunc(l.Calls, func(e ledgerEntry) bool { return e.Meeting == call.Meeting })
	isFuture := call.Meeting.Sequence > l.Posted[call.Meeting.queueOn(rank)]
	for i := range l.Calls {
		switch earlier := &l.Calls[i]; {
		case isFuture && (earlier.HoldsAll || !earlier.Open && earlier.sharesStreamWith(call)):
			waits = append(waits, wait{rank, call, earlier, true})
		case i < position && earlier.sharesStreamWith(&l.Calls[position]) && (earlier.Batch == 0 || earlier.Batch != l.Calls[position].Batch):
			waits = append(waits, wait{rank, &l.Calls[position], earlier, false})
		}
	}
	return waits
}

// findCycle searches depth first from this rank's calls, and reads only the ledgers that it needs.
func (g *Group) findCycle(own *ledger) (cycle []wait, err error) {
	ledgers := map[int]*ledger{g.Rank: own}
	visited := map[meeting]bool{}
	var path []wait
	var visit func(call *ledgerEntry) bool
	visit = func(call *ledgerEntry) (isOver bool) {
		if start := slices.IndexFunc(path, func(w wait) bool { return w.later.Meeting == call.Meeting }); start >= 0 {
			cycle = path[start:]
			return true
		}
		if visited[call.Meeting] {
			return false
		}
		visited[call.Meeting] = true
		for rank := range g.Members {
			if _, isRead := ledgers[rank]; !isRead && call.Meeting.involves(rank) {
				if ledgers[rank], err = g.readLedger(rank); err != nil {
					return true
				}
			}
			if ledgers[rank] == nil || !call.Meeting.involves(rank) {
				continue
			}
			for _, w := range ledgers[rank].waitsOf(rank, call) {
				if path = append(path, w); visit(w.earlier) {
					return true
				}
				path = path[:len(path)-1]
			}
		}
		return false
	}
	for i := range own.Calls {
		if visit(&own.Calls[i]) {
			break
		}
	}
	return cycle, err
}

func (g *Group) reportCycle(cycle []wait) {
	var lines []string
	for _, w := range cycle {
		lines = append(lines, fmt.Sprintf("%s: %s holds up %s", g.name(w.rank), w.earlier.Title, g.describeHeld(w)))
		if m := w.later.Meeting; m.To == g.Rank && m.From != everyone && m.From != g.Rank && !g.Order.Strict {
			g.pairs[m.From].takesEarly, g.takesEarly = true, true
			g.peers[m.From].Open()
		}
	}
	slices.Sort(lines)
	if first := cycle[0].later.Meeting; first != g.search.reported {
		g.search.reported = first
		g.foundLocked(crossedCalls, lines...)
	}
	g.segment.Bell().Ring()
}

func (g *Group) describeHeld(w wait) string {
	switch m := w.later.Meeting; {
	case !w.isFuture || m.From == everyone:
		return "its " + w.later.Title
	case m.From == w.rank:
		return "its send to " + g.name(m.To)
	default:
		return "its recv from " + g.name(m.From)
	}
}

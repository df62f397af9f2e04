package collective

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"torchnpugo/npucore/transport"
)

// bystanderGrace is how long a collective must have stalled before the death
// of a peer that has sent its part is blamed. A peer on another host may have
// finished and exited without our hearing that it finished.
const bystanderGrace = 300 * time.Millisecond

// inspectLocked fails the group if a pending call can never finish, or has
// stalled for too long.
func (g *Group) inspectLocked(now time.Time) {
	g.inspected = now
	var longest time.Duration
	for _, index := range g.busy {
		p := g.queues[index].calls[0]
		if p.stalled.IsZero() {
			p.stalled = now
		} else if longest = max(longest, now.Sub(p.stalled)); !g.inspectHold(p, now) {
			g.inspect(p, now.Sub(p.stalled))
		}
		if g.err != nil {
			return
		}
	}
	g.searchLocked(now, longest)
}

// A suspect is a peer that a call waits for, or that has yet to take its part.
type suspect struct {
	transport.Health
	rank    int
	notice  string
	joined  bool
	awaited bool
}

func (g *Group) inspect(p *pending, stalled time.Duration) {
	suspects := g.suspects(p)
	var lost, unmet, left, silent, absent []string
	var notice string
	for _, s := range suspects {
		switch {
		case s.notice != "":
			notice = s.notice
		case !s.awaited && stalled < bystanderGrace:
		case s.State == transport.Lost && !g.peers[s.rank].local && g.peers[s.rank].latest.sequence == 0:
			unmet = append(unmet, g.name(s.rank)+" "+s.Detail)
		case s.State == transport.Lost:
			lost = append(lost, g.name(s.rank)+" "+s.Detail)
		case s.State == transport.Left:
			left = append(left, g.name(s.rank)+" has destroyed the group or exited")
		case s.Silence > g.ConnectTimeout:
			silent = append(silent, g.name(s.rank))
		case !s.joined:
			absent = append(absent, g.name(s.rank))
		}
	}
	// Those who leave or give up mostly do so because of somebody else, so the
	// dead come first. But a rank that gives up while it connects cannot say why,
	// and looks dead to those whom it has not met.
	switch limit, setting := g.limit(p); {
	case lost != nil:
		g.blame(p, strings.Join(append(lost, unmet...), "; "))
	case notice != "":
		g.relay(notice)
	case unmet != nil:
		g.blame(p, strings.Join(unmet, "; "))
	case left != nil:
		g.blame(p, strings.Join(left, "; "))
	case silent != nil:
		g.blame(p, fmt.Sprintf("nothing has come from %s for %v (HCCL_CONNECT_TIMEOUT): the network is down, or the other host has stopped",
			strings.Join(silent, ", "), g.ConnectTimeout))
	case absent != nil && stalled >= g.ConnectTimeout:
		g.blame(p, fmt.Sprintf("timed out: %s did not connect within %v. A rank connects at its first call on the group; raise HCCL_CONNECT_TIMEOUT if it needs longer",
			strings.Join(absent, ", "), g.ConnectTimeout))
	case stalled >= limit:
		g.timeOut(p, suspects, limit, setting)
	}
}

func (g *Group) suspects(p *pending) (suspects []suspect) {
	if g.peers == nil {
		for _, rank := range g.unlisted {
			suspects = append(suspects, suspect{rank: rank, awaited: true})
		}
		return suspects
	}
	for rank, peer := range g.peers {
		if rank == g.Rank || p.Op.direct() && rank != p.Peer {
			continue
		}
		// A peer may send its part and exit at any moment, so we ask whether
		// it is gone before we ask whether we need it.
		s := suspect{rank: rank, Health: peer.Probe(), notice: peer.Notice(), joined: peer.Joined()}
		s.awaited = g.awaits(p, rank)
		if s.awaited || !p.Op.direct() && p.staged && peer.Unreleased(transport.Collective) != 0 {
			suspects = append(suspects, s)
		}
	}
	return suspects
}

// awaits reports whether p cannot take its next step without this peer.
func (g *Group) awaits(p *pending, rank int) bool {
	lane, peer := transport.Collective, g.peers[rank]
	if p.Op.direct() {
		lane = transport.Direct
	}
	switch {
	case p.header.round == p.rounds:
		return !peer.Flushed(lane)
	case p.Op == Send:
		return peer.Unreleased(lane) == transport.Window
	case !p.staged, p.Op == Recv && len(g.pairs[rank].early) != 0:
		return false
	}
	_, _, arrived := g.peek(rank, lane)
	return !arrived
}

// limit returns how long p may stall, and what says so.
func (g *Group) limit(p *pending) (time.Duration, string) {
	limit, setting := g.Timeout, "the group's timeout"
	if p.Timeout > 0 {
		limit, setting = p.Timeout, "the call's timeout"
	}
	limit += p.extension
	if g.ExecTimeout > 0 && g.ExecTimeout < limit {
		return g.ExecTimeout, "HCCL_EXEC_TIMEOUT"
	}
	return limit, setting
}

// Expire fails the group because its caller has waited for a call for as long
// as it cares to. It returns nil if the call has finished after all.
func (g *Group) Expire(ticket Ticket, waited time.Duration) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.finishedLocked(ticket) {
		return nil
	}
	if g.err == nil {
		p := g.queues[ticket%ticketQueues].calls[0]
		g.timeOut(p, g.suspects(p), waited, "the timeout given to wait")
	}
	return g.err
}

func (g *Group) timeOut(p *pending, suspects []suspect, limit time.Duration, setting string) {
	text := fmt.Sprintf("%s timed out after %v (%s) in %s.", g.name(g.Rank), limit, setting, g.title(p))
	if p.Op.direct() && p.Peer == g.Rank {
		text += " A rank that sends to itself must post both the send and the recv before it waits."
	}
	awaited := slices.DeleteFunc(suspects, func(s suspect) bool { return !s.awaited })
	for _, s := range append(awaited, g.haltedBesides(awaited)...) {
		text += fmt.Sprintf("\n  %s %s", g.name(s.rank), g.whereabouts(s))
	}
	g.failLocked(text)
}

// haltedBesides returns the other peers that are stopped or silent. We may have all that we need of
// one, while a rank that we await does not.
func (g *Group) haltedBesides(awaited []suspect) (halted []suspect) {
	for rank, peer := range g.peers {
		if rank == g.Rank || !peer.Joined() || slices.ContainsFunc(awaited, func(s suspect) bool { return s.rank == rank }) {
			continue
		}
		health := peer.Probe()
		if health.State == transport.Stopped || health.State == transport.Running && health.Silence > g.pulse() {
			halted = append(halted, suspect{Health: health, rank: rank, joined: true})
		}
	}
	return halted
}

// whereabouts says how far a stalled peer has come.
func (g *Group) whereabouts(s suspect) string {
	if !s.joined {
		return "has not connected: it has made no call on this group"
	}
	g.peek(s.rank, transport.Collective) // it may be in a collective while we wait for its send
	text := "is stalled, and has reached no collective"
	if latest := &g.peers[s.rank].latest; latest.sequence != 0 {
		text = fmt.Sprintf("is stalled; the last collective it reached was #%d, %s", latest.sequence, g.describe(latest))
	}
	switch {
	case s.State == transport.Stopped:
		text += "; its process is stopped"
	case s.Silence > g.pulse():
		text += fmt.Sprintf("; it has been silent for %v, so it may be stopped, or the network may be down", s.Silence.Round(100*time.Millisecond))
	}
	return text
}

// blame fails the group for a cause that lies with other ranks.
func (g *Group) blame(p *pending, cause string) {
	g.failLocked(fmt.Sprintf("%s. Found by %s in %s.", cause, g.name(g.Rank), g.title(p)))
}

// relay fails the group with a peer's notice, which goes on to our other peers.
func (g *Group) relay(notice string) {
	notice = strings.ToValidUTF8(notice, "?")
	g.noteHang(notice)
	g.failLocked(notice)
}

func (g *Group) title(p *pending) string {
	switch p.Op {
	case Send:
		return fmt.Sprintf("%s to %s", g.describe(&p.header), g.name(p.Peer))
	case Recv:
		return fmt.Sprintf("%s from %s", g.describe(&p.header), g.name(p.Peer))
	}
	return fmt.Sprintf("collective #%d, %s", p.header.sequence, g.describe(&p.header))
}

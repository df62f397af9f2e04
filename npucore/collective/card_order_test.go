package collective

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A move is one call of a test's program. A transfer has a direction, and the rest are barriers.
type move struct {
	op   Op
	peer int
}

// A step is a plain call or a batch. One that does not block is waited for at the program's end.
type step struct {
	moves           []move
	batched, blocks bool
}

type program [][]step // by rank

func blocking(op Op, peer int) step { return step{moves: []move{{op, peer}}, blocks: true} }
func started(op Op, peer int) step  { return step{moves: []move{{op, peer}}} }
func batch(moves ...move) step      { return step{moves: moves, batched: true, blocks: true} }

// hangsOnACard runs a program as the vendor's source says, and shares no code with the group.
func (p program) hangsOnACard() bool {
	type place struct{ rank, step, move int }
	done, partners := map[place]bool{}, map[string][]place{}
	for rank, steps := range p {
		counts := map[string]int{}
		for s, step := range steps {
			for m, move := range step.moves {
				channel := "barrier"
				switch move.op {
				case Send:
					channel = fmt.Sprint(rank, move.peer, step.batched)
				case Recv:
					channel = fmt.Sprint(move.peer, rank, step.batched)
				}
				counts[channel]++
				name := fmt.Sprint(channel, " ", counts[channel])
				partners[name] = append(partners[name], place{rank, s, m})
			}
		}
	}
	streamOf := func(s step) int {
		if s.batched || s.moves[0].op == Barrier {
			return -1
		}
		return s.moves[0].peer
	}
	isHeld := func(at place) bool {
		for s, earlier := range p[at.rank][:at.step] {
			for m := range earlier.moves {
				if !done[place{at.rank, s, m}] && (earlier.blocks || streamOf(earlier) == streamOf(p[at.rank][at.step])) {
					return true
				}
			}
		}
		return false
	}
	for moved := true; moved; {
		moved = false
		for name, places := range partners {
			if len(places) > 1 && !slices.ContainsFunc(places, isHeld) {
				for _, at := range places {
					done[at] = true
				}
				delete(partners, name)
				moved = true
			}
		}
	}
	return len(partners) != 0
}

// randomProgram starts from an order that works, and swaps a few neighbours.
func randomProgram(random *rand.Rand) program {
	p := make(program, 2+random.IntN(3))
	batchedPairs := random.Uint64() & random.Uint64()
	for range 3 + random.IntN(6) {
		if random.IntN(6) == 0 {
			for rank := range p {
				p[rank] = append(p[rank], step{moves: []move{{op: Barrier}}, blocks: random.IntN(2) == 0})
			}
			continue
		}
		ends := random.Perm(len(p))
		batched := batchedPairs>>(ends[0]*4+ends[1])&1 != 0
		for side, op := range []Op{Send, Recv} {
			steps, next := &p[ends[side]], move{op, ends[1-side]}
			if last := len(*steps) - 1; batched && last >= 0 && (*steps)[last].batched && random.IntN(2) == 0 {
				(*steps)[last].moves = append((*steps)[last].moves, next)
			} else {
				*steps = append(*steps, step{[]move{next}, batched, random.IntN(3) != 0})
			}
		}
	}
	for range random.IntN(5) {
		if steps := p[random.IntN(len(p))]; len(steps) > 1 {
			i := random.IntN(len(steps) - 1)
			steps[i], steps[i+1] = steps[i+1], steps[i]
		}
	}
	return p
}

type ending struct {
	err   error
	rules []string
}

// run makes a program's calls as shim does, with messages of so many elements, and checks what arrives.
func (p program) run(t *testing.T, strict bool, elements int, options ...func(*Config)) []ending {
	j := newCluster().start(t, len(p), append(options, func(c *Config) {
		c.Order.Strict, c.Order.Found = strict, func() {}
		if c.Order.Patience == 0 {
			c.Order.Patience = time.Minute
		}
	})...)
	endings := make([]ending, len(p))
	var all sync.WaitGroup
	for rank, g := range j {
		all.Add(1)
		go func() {
			defer all.Done()
			end := &endings[rank]
			var unwaited []Ticket
			inboxes, sent := map[int][][]int32{}, map[int]int32{}
			wait := func(tickets []Ticket) {
				for _, ticket := range tickets {
					g.HoldAll(tickets)
					if end.err == nil {
						end.err = await(g, ticket)
					}
				}
			}
			for s, step := range p[rank] {
				var tickets []Ticket
				for m, move := range step.moves {
					call, values := barrier(rank), make([]int32, elements)
					switch move.op {
					case Send:
						sent[move.peer]++
						values[elements-1] = sent[move.peer]
						call = send(move.peer, values)
					case Recv:
						call, inboxes[move.peer] = recv(move.peer, values), append(inboxes[move.peer], values)
					}
					if step.batched {
						call.Manner, call.Batch, call.EndsBatch = Batched, uint64(s+1), m == len(step.moves)-1
					}
					tickets = append(tickets, post(t, g, call))
				}
				if step.blocks {
					wait(tickets)
				} else {
					unwaited = append(unwaited, tickets...)
				}
			}
			wait(unwaited)
			for _, inbox := range inboxes {
				for i, values := range inbox {
					assert.True(t, end.err != nil || values[elements-1] == int32(i+1))
				}
			}
			for _, finding := range g.TakeFindings() {
				end.rules = append(end.rules, finding.Rule)
			}
		}()
	}
	all.Wait()
	return endings
}

const small, large = 2, 4 * testStageSize // elements: within the window, and four times it

func TestRandomProgramsFailExactlyIfTheyHangOnACard(t *testing.T) {
	const programs = 300
	hangs := 0
	var all sync.WaitGroup
	turns := make(chan struct{}, 12) // they mostly sleep
	for seed := range uint64(programs) {
		p := randomProgram(rand.New(rand.NewPCG(seed, 1)))
		expected := p.hangsOnACard()
		if expected {
			hangs++
		}
		turns <- struct{}{}
		all.Add(1)
		go func() {
			defer func() { <-turns; all.Done() }()
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				failed := 0
				for _, end := range p.run(t, true, []int{small, large}[seed%2]) {
					if end.err != nil {
						failed++
						assert.ErrorContains(t, end.err, crossedCalls.opening)
						assert.Equal(t, []string{crossedCalls.rule}, end.rules)
					}
				}
				assert.Equal(t, expected, failed >= 2, "%d ranks failed in %+v", failed, p)
				assert.NotEqual(t, 1, failed)
			})
		}()
	}
	all.Wait()
	assert.InDelta(t, programs/3, hangs, programs/4)
}

func onBoth(steps func(peer int) []step) program { return program{steps(1), steps(0)} }

func TestHangsAreNamedAndByDefaultCompleted(t *testing.T) {
	var ring program
	for rank := range 3 {
		ring = append(ring, []step{blocking(Send, (rank+1)%3), blocking(Recv, (rank+2)%3)})
	}
	for name, c := range map[string]struct {
		program program
		hang    hang
		words   string
	}{
		"isend first": {onBoth(func(peer int) []step { return []step{started(Send, peer), started(Recv, peer)} }), crossedCalls, "before it receives"},
		"irecv first": {onBoth(func(peer int) []step { return []step{started(Recv, peer), started(Send, peer)} }), crossedCalls, "before it sends"},
		"send first":  {onBoth(func(peer int) []step { return []step{blocking(Send, peer), blocking(Recv, peer)} }), crossedCalls, "to rank 0 holds up its recv from rank 0"},
		"ring":        {ring, crossedCalls, "to rank 0 holds up its recv from rank 1"},
		"barrier":     {program{{blocking(Send, 1), blocking(Barrier, 0)}, {blocking(Barrier, 0), blocking(Recv, 0)}}, crossedCalls, "barrier holds up its recv from rank 0"},
		"batch":       {program{{batch(move{Send, 1})}, {blocking(Recv, 0)}}, mixedManners, "to rank 1, in a batch"},
	} {
		require.True(t, c.program.hangsOnACard(), name)
		for _, elements := range []int{small, large} {
			for _, hosts := range []int{1, 3} {
				placed := func(c *Config) { c.Node = fmt.Sprint(c.Rank % hosts) }
				t.Run(fmt.Sprint(name, elements, hosts), func(t *testing.T) {
					t.Parallel()
					for _, end := range c.program.run(t, true, elements, placed) {
						assert.ErrorContains(t, end.err, c.words)
						assert.Equal(t, []string{c.hang.rule}, end.rules)
					}
					var rules []string
					for _, end := range c.program.run(t, false, elements, placed) {
						assert.NoError(t, end.err)
						rules = append(rules, end.rules...)
					}
					assert.Contains(t, rules, c.hang.rule)
				})
			}
		}
	}
}

func TestOnOneStreamARingOfPlainCallsHangs(t *testing.T) {
	var ring program
	for rank := range 3 {
		ring = append(ring, []step{started(Send, (rank+1)%3), started(Recv, (rank+2)%3)})
	}
	assert.Equal(t, make([]ending, 3), ring.run(t, true, small))
	for _, end := range ring.run(t, true, small, func(c *Config) { c.Order.OneStream = true }) {
		assert.ErrorContains(t, end.err, crossedCalls.opening)
	}
}

// On a card the host goes on after a send, and its peer may wait for that in some other way.
func TestAHoldRunsOut(t *testing.T) {
	for _, strict := range []bool{false, true} {
		j := newCluster().start(t, 2, func(c *Config) {
			c.Order = CardOrder{Patience: 150 * time.Millisecond, Strict: strict, Found: func() {}}
		})
		j.succeed(t, barrier)
		inbox := make([]int32, 1)
		require.NoError(t, await(j[0], post(t, j[0], send(1, []int32{7}))))
		require.NoError(t, await(j[1], post(t, j[1], recv(0, inbox))))
		assert.Equal(t, []int32{7}, inbox)
		assert.Empty(t, append(j[0].TakeFindings(), j[1].TakeFindings()...))
	}
}

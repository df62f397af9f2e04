package shm

import (
	"math"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"torchnpugo/npucore/transport"
)

const testStaging = 4096

func create(t *testing.T, rank, stagingSize int) *Segment {
	s, err := Create(rank, 2, stagingSize)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

func connect(t *testing.T, from, to *Segment) transport.Link {
	l, err := from.Link(to.rank, to.Address())
	require.NoError(t, err)
	t.Cleanup(l.Close)
	return l
}

func TestOnlyTheUserCanOpenASegment(t *testing.T) {
	info, err := os.Stat(create(t, 0, testStaging).Address().path())
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())
}

func TestCorruptCountsAndPayloadsAreRefused(t *testing.T) {
	for name, corrupt := range map[string]func(*queue){
		"too many":         func(q *queue) { q.sent.Store(transport.Window + 1) },
		"starts past end":  func(q *queue) { q.messages[0].offset = testStaging + 1 },
		"ends past end":    func(q *queue) { q.messages[0].length = testStaging + 1 },
		"length overflows": func(q *queue) { q.messages[0].offset, q.messages[0].length = 8, math.MaxUint64 },
	} {
		t.Run(name, func(t *testing.T) {
			a, b := create(t, 0, testStaging), create(t, 1, testStaging)
			out, in := connect(t, a, b), connect(t, b, a)
			var header transport.Header
			out.Send(transport.Direct, &header, a.Staging()[:copy(a.Staging(), "fine")])
			payload, _, err := in.Peek(transport.Direct, &header)
			require.NoError(t, err)
			require.Equal(t, "fine", string(payload))

			corrupt(&a.ports[1].lanes[transport.Direct])
			_, ok, err := in.Peek(transport.Direct, &header)
			assert.False(t, ok)
			assert.ErrorIs(t, err, errCorrupt)
		})
	}
}

func TestASegmentOfAnotherSizeIsRefused(t *testing.T) {
	_, err := create(t, 0, testStaging).Link(1, create(t, 1, 2*testStaging).Address())
	assert.ErrorContains(t, err, "wrong shape")
}

func TestAReusedDescriptorIsNotTakenForTheSegment(t *testing.T) {
	own, gone := create(t, 0, testStaging), create(t, 1, testStaging)
	address := gone.Address()
	address.Descriptor = own.Address().Descriptor
	l, err := own.Link(1, address)
	require.NoError(t, err)
	assert.Equal(t, transport.Left, l.Probe().State)
}

func TestProcessStates(t *testing.T) {
	child := exec.Command("sleep", "600")
	require.NoError(t, child.Start())
	defer child.Wait()         //nolint:errcheck // it is killed
	defer child.Process.Kill() //nolint:errcheck // it may be dead
	_, started, err := inspect(child.Process.Pid)
	require.NoError(t, err)
	process := Process{child.Process.Pid, started}
	assert.Equal(t, transport.Running, process.state())
	assert.Equal(t, transport.Lost, Process{process.ID, started - 1}.state(), "an earlier owner of the id")

	for _, step := range []struct {
		signal syscall.Signal
		want   transport.State
	}{{syscall.SIGSTOP, transport.Stopped}, {syscall.SIGKILL, transport.Lost}} {
		require.NoError(t, child.Process.Signal(step.signal))
		require.Eventually(t, func() bool { return process.state() == step.want }, time.Minute, time.Millisecond)
	}
}

func TestARingIsNeverMissed(t *testing.T) {
	var ping, pong Bell
	const rounds = 2000
	await := func(b *Bell, count uint32) {
		for seen := b.Rings(); seen < count; seen = b.Rings() {
			b.Wait(seen, time.Hour)
		}
	}
	go func() {
		for round := range uint32(rounds) {
			await(&ping, round+1)
			pong.Ring()
		}
	}()
	for round := range uint32(rounds) {
		ping.Ring()
		await(&pong, round+1)
	}
	assert.Equal(t, uint32(rounds), pong.Rings())
}

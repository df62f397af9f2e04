package collective

import (
	"fmt"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"torchnpugo/npucore/reduce"
	"torchnpugo/npucore/transport/wire"
	"torchnpugo/npucore/transport/wire/wiretest"
)

// A cluster is the store and the network of ranks that live in this process.
type cluster struct {
	mu       sync.Mutex
	values   map[string][]byte
	counts   map[string]int64
	dialling map[string]chan *wiretest.Conn
	conns    []*wiretest.Conn
}

func newCluster() *cluster {
	return &cluster{values: map[string][]byte{}, counts: map[string]int64{}, dialling: map[string]chan *wiretest.Conn{}}
}

type testHost struct {
	*cluster
	cancelled chan struct{}
}

func (h testHost) Set(key string, value []byte) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.values[key] = value
	return nil
}

func (h testHost) Get(key string) ([]byte, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.values[key], nil
}

func (h testHost) Add(key string, amount int64) (int64, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.counts[key] += amount
	return h.counts[key], nil
}

func (h testHost) Dial(_ int, name string, _ time.Duration) (wire.Conn, error) {
	h.mu.Lock()
	if first, waiting := h.dialling[name]; waiting {
		defer h.mu.Unlock()
		near, far := wiretest.Pipe()
		h.conns = append(h.conns, near)
		first <- far
		return near, nil
	}
	answer := make(chan *wiretest.Conn, 1)
	h.dialling[name] = answer
	h.mu.Unlock()
	select {
	case conn := <-answer:
		return conn, nil
	case <-h.cancelled:
		return nil, errStopped
	}
}

func (h testHost) Cancel()  { close(h.cancelled) }
func (h testHost) Release() {}

// topologies give each rank's host.
var topologies = map[string]func(rank int) int{
	"one host":    func(int) int { return 0 },
	"a host each": func(rank int) int { return rank },
	"two hosts":   func(rank int) int { return rank % 2 },
}

const testStageSize = 1024

func (c *cluster) join(t *testing.T, rank, ranks int, options ...func(*Config)) *Group {
	config := Config{Name: "test", Rank: rank, Timeout: time.Minute, ConnectTimeout: time.Minute, StageSize: testStageSize}
	for member := range ranks {
		config.Members = append(config.Members, member)
	}
	for _, option := range options {
		option(&config)
	}
	g, err := New(config, testHost{c, make(chan struct{})})
	require.NoError(t, err)
	t.Cleanup(g.Close)
	return g
}

type job []*Group

func (c *cluster) start(t *testing.T, ranks int, options ...func(*Config)) (j job) {
	for rank := range ranks {
		j = append(j, c.join(t, rank, ranks, options...))
	}
	return j
}

// everywhere runs body in each topology, with the option that selects it.
func everywhere(t *testing.T, body func(t *testing.T, placed func(*Config))) {
	for name, host := range topologies {
		t.Run(name, func(t *testing.T) {
			body(t, func(c *Config) { c.Node = fmt.Sprint(host(c.Rank)) })
		})
	}
}

// run posts each rank's call, and then waits for each.
func (j job) run(t *testing.T, call func(rank int) Call) []error {
	errs := make([]error, len(j))
	var all sync.WaitGroup
	for i, g := range j {
		ticket := post(t, g, call(g.Rank))
		all.Add(1)
		go func() {
			defer all.Done()
			errs[i] = await(g, ticket)
		}()
	}
	all.Wait()
	return errs
}

func (j job) succeed(t *testing.T, call func(rank int) Call) {
	t.Helper()
	require.Equal(t, make([]error, len(j)), j.run(t, call))
}

// post puts each rank on its own card, unless the call has chosen another than 0.
func post(t *testing.T, g *Group, call Call) Ticket {
	if call.Card == 0 {
		call.Card = g.Rank
	}
	ticket, err := g.Post(call)
	if err != nil && g.Err() != nil {
		return Ticket(1 << 40) // never finishes, so that await gives the group's error
	}
	require.NoError(t, err)
	return ticket
}

func await(g *Group, ticket Ticket) error {
	position, err := g.Wait([]Ticket{ticket}, 2*time.Minute)
	if err == nil && position < 0 {
		return fmt.Errorf("rank %d hangs", g.Rank)
	}
	return err
}

func bytesOf[T any](values []T) []byte {
	var value T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(value)))
}

func buffers[T any](parts ...[]T) (all [][]byte) {
	for _, part := range parts {
		all = append(all, bytesOf(part))
	}
	return all
}

func barrier(int) Call { return Call{Op: Barrier, Card: NoCard} }

func allReduce(values []float32) Call {
	return Call{Op: AllReduce, DType: reduce.Float32, Inputs: buffers(values), Outputs: buffers(values)}
}

func send(to int, values []int32) Call {
	return Call{Op: Send, DType: reduce.Int32, Peer: to, Inputs: buffers(values)}
}

func recv(from int, values []int32) Call {
	return Call{Op: Recv, DType: reduce.Int32, Peer: from, Outputs: buffers(values)}
}

package collective

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACallPacksAfterTheOneBeforeHasUnpacked(t *testing.T) {
	j, values := newCluster().start(t, 2), []float32{1, 2}
	for range 3 {
		for rank, g := range j {
			standIn := make([]float32, 1)
			call := allReduce(standIn)
			call.Pack = func() error { standIn[0] = values[rank]; return nil }
			call.Unpack = func() error { values[rank] = standIn[0]; return nil }
			post(t, g, call)
		}
	}
	j.succeed(t, barrier)
	assert.Equal(t, []float32{12, 12}, values)
}

func TestACallThatCannotUnpackFails(t *testing.T) {
	g := newCluster().start(t, 1)[0]
	call := recv(0, []int32{0})
	call.Unpack = func() error { return errors.New("no room") }
	ticket := post(t, g, call)
	post(t, g, send(0, []int32{1}))
	require.ErrorContains(t, await(g, ticket), "rank 0 could not copy a tensor of its recv: no room")
}

package wire

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"torchnpugo/npucore/transport"
	"torchnpugo/npucore/transport/wire/wiretest"
)

func open(conn Conn, err error) transport.Link {
	l := New(Options{Dial: func() (Conn, error) { return conn, err }, Wake: func() {}, Pulse: time.Hour})
	l.Open()
	return l
}

func reaches(t *testing.T, l transport.Link, state transport.State) {
	t.Helper()
	require.Eventually(t, func() bool { return l.Probe().State == state }, time.Minute, time.Millisecond)
}

func TestWhatWasSentOutlivesTheSender(t *testing.T) {
	near, far := wiretest.Pipe()
	sender, receiver := open(near, nil), open(far, nil)
	defer receiver.Close()
	sender.Send(transport.Direct, &transport.Header{7, 8}, []byte("last words"))
	sender.Notify("why")
	require.Eventually(t, func() bool { return receiver.Notice() == "why" }, time.Minute, time.Millisecond)
	sender.Close()
	reaches(t, receiver, transport.Left)

	var header transport.Header
	payload, ok, err := receiver.Peek(transport.Direct, &header)
	require.NoError(t, err)
	require.True(t, ok)
	assert.Equal(t, "last words", string(payload))
	assert.Equal(t, transport.Header{7, 8}, header)
}

func TestAFailedDialIsALostPeer(t *testing.T) {
	l := open(nil, errors.New("no route"))
	defer l.Close()
	reaches(t, l, transport.Lost)
	assert.Equal(t, "cannot be reached (no route)", l.Probe().Detail)
}

func TestMalformedFramesLoseThePeer(t *testing.T) {
	with := func(kind uint64, word int, value uint64) frame {
		f := build(nil, kind, nil, nil)
		f.setWord(word, value)
		return f
	}
	message := build(nil, uint64(transport.Direct), nil, nil)
	for name, frames := range map[string][]frame{
		"unknown kind":           {with(0, kindWord, 99)},
		"longer than its buffer": {with(0, lengthWord, transport.MaxPayload+1)},
		"endless notice":         {with(kindNotice, lengthWord, transport.MaxNotice+1)},
		"releases the unsent":    {with(kindPulse, releasedWord, 1)},
		"overruns the window":    {message, message, message, message, message},
	} {
		t.Run(name, func(t *testing.T) {
			near, far := wiretest.Pipe()
			l := open(near, nil)
			defer l.Close()
			defer far.Close()
			for _, f := range frames {
				require.NoError(t, far.Send(f))
			}
			reaches(t, l, transport.Lost)
			assert.Contains(t, l.Probe().Detail, "malformed")
		})
	}
}
